# The entry points of flash attention and its kin, which all run the op `attention`

- op : attention_logsumexp
  doc : >
    The logarithm of the sum that each query's weights in `attention` are divided by, as [batch, heads, queries]. It is
    -inf for a query that sees no key.
  args : (Tensor query, Tensor key, Tensor mask, double scale, bool is_causal = false)
  output : Tensor(out)
  kernel :
    func : attention_logsumexp
    data_type : query
  optional : mask
  traits : ForwardOnlyTrait
  amp : none
  samples :
    - {query : [1, 3, 2, 4], key : [1, 5, 1, 4], mask : null, scale : 0.5}

- op : calc_reduced_attn_scores
  doc : >
    The weight that each key gets from all queries together, as float32 of [batch, heads, 1, keys]. `softmax_lse` is
    that of `flash_attn`.
  args : (Tensor q, Tensor k, Tensor softmax_lse)
  output : Tensor(reduced_scores)
  kernel :
    func : calc_reduced_attn_scores
    data_type : q
  traits : ForwardOnlyTrait
  amp : none
  samples :
    - {q : [1, 3, 2, 4], k : [1, 5, 1, 4], softmax_lse : [1, 2, 3]}

- op : flash_attn
  doc : >
    `attention`, where `causal` lets the last query see the last key (Dao, 2023). A `scale` of 0 stands for one over
    the root of a head's size. `softmax` holds the weights after dropout, with `return_softmax`. `softmax_lse` is
    `attention_logsumexp`, with `return_lse`. `seed_offset`, given as `fixed_seed_offset`, repeats the dropout.
  args : (Tensor q, Tensor k, Tensor v, Tensor fixed_seed_offset, Tensor attn_mask, float dropout = 0.0,
    bool causal = false, bool return_softmax = false, bool is_test = false, str rng_name = "", double scale = 0.0,
    bool return_lse = true)
  require : 0 <= dropout <= 1
  output : Tensor(out), Tensor(softmax), Tensor(softmax_lse), Tensor(seed_offset)
  composite : flash_attn(q, k, v, fixed_seed_offset, attn_mask, dropout, causal, return_softmax, is_test, rng_name,
    scale, return_lse)
  optional : fixed_seed_offset, attn_mask, softmax, softmax_lse

- op : flash_attn_qkvpacked
  doc : >
    `flash_attn` on [batch, length, parts, key heads, size]. The last two parts are the keys and the values, and the
    others are the heads of the queries, in order.
  args : (Tensor qkv, Tensor fixed_seed_offset, Tensor attn_mask, float dropout = 0.0, bool causal = false,
    bool return_softmax = false, bool is_test = false, str rng_name = "", bool return_lse = true)
  output : Tensor(out), Tensor(softmax), Tensor(softmax_lse), Tensor(seed_offset)
  composite : flash_attn_qkvpacked(qkv, fixed_seed_offset, attn_mask, dropout, causal, return_softmax, is_test,
    rng_name, return_lse)
  optional : fixed_seed_offset, attn_mask, softmax, softmax_lse
  samples :
    - {qkv : [2, 5, 3, 2, 4], fixed_seed_offset : null, attn_mask : null}

- op : flashmask_attention
  doc : >
    `flash_attn` where each key is hidden from ranges of queries (Wang et al., 2024). `startend_row_indices` is
    [batch, heads, keys, bounds]. With `causal` the bounds are (start) or (start, end). Otherwise they are (start, end
    of a second range from 0) or (start, end, start, end).
  args : (Tensor q, Tensor k, Tensor v, Tensor startend_row_indices, Tensor fixed_seed_offset, float dropout = 0.0,
    bool causal = false, bool return_softmax = false, bool is_test = false, str rng_name = "", double scale = 0.0,
    bool return_lse = true)
  output : Tensor(out), Tensor(softmax), Tensor(softmax_lse), Tensor(seed_offset)
  composite : flashmask_attention(q, k, v, startend_row_indices, fixed_seed_offset, dropout, causal, return_softmax,
    is_test, rng_name, scale, return_lse)
  optional : fixed_seed_offset, softmax, softmax_lse
  samples :
    - {q : [2, 5, 2, 4], k : [2, 5, 2, 4], v : [2, 5, 2, 4], fixed_seed_offset : null, causal : true,
      startend_row_indices : {shape : [2, 1, 5, 1], range : [5, 5], dtype : int32}}

- op : flash_attn_unpadded
  doc : >
    `flash_attn` on sequences that lie end to end in [tokens, heads, size]. Each `cu_seqlens` holds where they start,
    and then where the last ends. `attn_mask` and `softmax` are [sequences, heads, max_seqlen_q, max_seqlen_k].
  args : (Tensor q, Tensor k, Tensor v, Tensor cu_seqlens_q, Tensor cu_seqlens_k, Tensor fixed_seed_offset,
    Tensor attn_mask, int64_t max_seqlen_q, int64_t max_seqlen_k, float scale, float dropout = 0.0,
    bool causal = false, bool return_softmax = false, bool is_test = false, str rng_name = "")
  require : max_seqlen_q > 0, max_seqlen_k > 0
  output : Tensor(out), Tensor(softmax)
  composite : flash_attn_unpadded(q, k, v, cu_seqlens_q, cu_seqlens_k, fixed_seed_offset, attn_mask, max_seqlen_q,
    max_seqlen_k, scale, dropout, causal, return_softmax, is_test, rng_name)
  optional : fixed_seed_offset, attn_mask, softmax
  samples :
    - {q : [5, 2, 4], k : [5, 2, 4], v : [5, 2, 4], fixed_seed_offset : null, attn_mask : null,
      cu_seqlens_q : {shape : [3], values : [0, 2, 5], dtype : int32},
      cu_seqlens_k : {shape : [3], values : [0, 2, 5], dtype : int32},
      max_seqlen_q : 3, max_seqlen_k : 3, scale : 0.5}

- op : flash_attn_varlen_qkvpacked
  doc : >
    `flash_attn_unpadded` on [tokens, parts, key heads, size], packed as for `flash_attn_qkvpacked`. With
    `varlen_padded`, each sequence has `max_seqlen_q` tokens to itself, and its padding gives zeros.
  args : (Tensor qkv, Tensor cu_seqlens_q, Tensor cu_seqlens_k, Tensor fixed_seed_offset, Tensor attn_mask,
    int64_t max_seqlen_q, int64_t max_seqlen_k, float scale, float dropout = 0.0, bool causal = false,
    bool return_softmax = false, bool is_test = false, str rng_name = "", bool varlen_padded = true)
  require : max_seqlen_q > 0, max_seqlen_k > 0
  output : Tensor(out), Tensor(softmax)
  composite : flash_attn_varlen_qkvpacked(qkv, cu_seqlens_q, cu_seqlens_k, fixed_seed_offset, attn_mask, max_seqlen_q,
    max_seqlen_k, scale, dropout, causal, return_softmax, is_test, rng_name, varlen_padded)
  optional : fixed_seed_offset, attn_mask, softmax
  samples :
    - {qkv : [6, 3, 2, 4], fixed_seed_offset : null, attn_mask : null,
      cu_seqlens_q : {shape : [3], values : [0, 2, 5], dtype : int32},
      cu_seqlens_k : {shape : [3], values : [0, 2, 5], dtype : int32},
      max_seqlen_q : 3, max_seqlen_k : 3, scale : 0.5}

- op : memory_efficient_attention
  doc : >
    `attention` with `bias` as its mask. A negative `scale` stands for one over the root of a head's size. With the
    `cu_seqlens`, a batch of 1 holds sequences as for `flash_attn_unpadded`. Then `seqlen_k` may shorten the keys of
    each, and `causal_diagonal` says how many further keys `causal` shows. The outputs are as in `flash_attn`.
  args : (Tensor query, Tensor key, Tensor value, Tensor bias, Tensor cu_seqlens_q, Tensor cu_seqlens_k,
    Tensor causal_diagonal, Tensor seqlen_k, int64_t max_seqlen_q, int64_t max_seqlen_k, bool causal,
    double dropout_p, float scale, bool is_test, bool return_lse = true)
  require : 0 <= dropout_p <= 1
  output : Tensor(output), Tensor(logsumexp), Tensor(seed_and_offset)
  composite : memory_efficient_attention(query, key, value, bias, cu_seqlens_q, cu_seqlens_k, causal_diagonal, seqlen_k,
    max_seqlen_q, max_seqlen_k, causal, dropout_p, scale, is_test, return_lse)
  optional : bias, cu_seqlens_q, cu_seqlens_k, causal_diagonal, seqlen_k, logsumexp
  samples :
    - {query : [2, 5, 2, 4], key : [2, 5, 2, 4], value : [2, 5, 2, 4],
      max_seqlen_q : -1, max_seqlen_k : -1, causal : true, dropout_p : 0, scale : 0.5, is_test : false}

- op : sparse_attention
  doc : >
    Attention on [batch, heads, length, size], where `offset` and `columns` list the keys that each query sees, as a
    CSR matrix for each head. Zeros in `key_padding_mask`, [batch, length], and `attn_mask`, [length, length], hide
    more.
  args : (Tensor q, Tensor k, Tensor v, Tensor offset, Tensor columns, Tensor key_padding_mask, Tensor attn_mask)
  output : Tensor(out)
  composite : sparse_attention(q, k, v, offset, columns, key_padding_mask, attn_mask)
  optional : key_padding_mask, attn_mask
  functional : sparse_attention(q as query, k as key, v as value, offset as sparse_csr_offset,
    columns as sparse_csr_columns, key_padding_mask, attn_mask, name)
  samples :
    - {q : [1, 1, 2, 4], k : [1, 1, 2, 4], v : [1, 1, 2, 4],
      offset : {shape : [1, 1, 3], values : [0, 1, 3], dtype : int32},
      columns : {shape : [1, 1, 3], values : [0, 0, 1], dtype : int32}}
