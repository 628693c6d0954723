# Losses and decoders of padded sequences

- op : warpctc
  doc : >
    The CTC loss of each sequence, as [batch, 1], from logits of [steps, batch, classes] before their softmax. A label
    that needs more steps than it has gives 0 and no gradient. `norm_by_times` divides the gradient, and not the loss,
    by the number of steps. Without lengths, nothing is padding.
  args : (Tensor logits, Tensor label, Tensor logits_length, Tensor labels_length, int blank = 0,
    bool norm_by_times = false)
  output : Tensor(loss), Tensor(log_probs), Tensor(alphas)
  infer_meta :
    func : WarpctcInferMeta
    param : [logits, label, logits_length, labels_length, blank]
  kernel :
    func : warpctc
    param : [logits, label, logits_length, labels_length, blank]
    data_type : logits
  optional : logits_length, labels_length
  intermediate : log_probs, alphas
  backward : warpctc_grad
  amp : black
  samples :
    - {logits : [4, 1, 3], label : {shape : [1, 2], values : [1, 2], dtype : int32}}

- backward_op : warpctc_grad
  forward : warpctc (Tensor logits, Tensor label, Tensor logits_length, Tensor labels_length, int blank,
    bool norm_by_times) -> Tensor(loss), Tensor(log_probs), Tensor(alphas)
  args : (Tensor logits, Tensor label, Tensor logits_length, Tensor labels_length, Tensor log_probs, Tensor alphas,
    Tensor loss_grad, int blank, bool norm_by_times)
  output : Tensor(logits_grad)
  infer_meta :
    func : WarpctcGradInferMeta
    param : [logits, label, logits_length, labels_length, log_probs, alphas, loss_grad, blank]
  kernel :
    func : warpctc_grad
    data_type : loss_grad
  optional : logits_length, labels_length
  no_need_buffer : logits

- op : warprnnt
  doc : >
    The transducer loss of each sequence, from log-probabilities of [batch, steps, tokens + 1, classes]. The gradient
    of the label's tokens, and not the loss, is multiplied by `1 + fastemit_lambda`.
  args : (Tensor input, Tensor label, Tensor input_lengths, Tensor label_lengths, int blank = 0,
    float fastemit_lambda = 0.0)
  output : Tensor(loss), Tensor(shares)
  infer_meta :
    func : WarprnntInferMeta
    param : [input, label, input_lengths, label_lengths, blank]
  kernel :
    func : warprnnt
    param : [input, label, input_lengths, label_lengths, blank]
    data_type : input
  intermediate : shares
  backward : warprnnt_grad
  amp : black
  samples :
    - {input : [1, 3, 3, 4], label : {shape : [1, 2], values : [1, 2], dtype : int32},
      input_lengths : {shape : [1], values : [3], dtype : int32},
      label_lengths : {shape : [1], values : [2], dtype : int32}}

- backward_op : warprnnt_grad
  forward : warprnnt (Tensor input, Tensor label, Tensor input_lengths, Tensor label_lengths, int blank,
    float fastemit_lambda) -> Tensor(loss), Tensor(shares)
  args : (Tensor input, Tensor label, Tensor shares, Tensor loss_grad, int blank, float fastemit_lambda)
  output : Tensor(input_grad)
  infer_meta :
    func : WarprnntGradInferMeta
    param : [input, label, shares, loss_grad, blank]
  kernel :
    func : warprnnt_grad
    data_type : loss_grad
  no_need_buffer : input

- op : ctc_align
  doc : >
    Each row of tokens with its runs merged, if `merge_repeated` is set, and then without its blanks. It is filled up
    with `padding_value`, and its length is a row of `output_length`.
  args : (Tensor input, Tensor input_length, int blank = 0, bool merge_repeated = true, int padding_value = 0)
  output : Tensor(output), Tensor(output_length)
  kernel :
    func : ctc_align
    data_type : input
  optional : input_length
  traits : ForwardOnlyTrait

- op : edit_distance
  doc : >
    The number of rows, and the fewest insertions, deletions and replacements that turn each row of `hyps` into that
    of `refs`, as [batch, 1]. With `normalized`, that is divided by the reference's length.
  args : (Tensor hyps, Tensor refs, Tensor hypslength, Tensor refslength, bool normalized = false)
  output : Tensor(sequencenum), Tensor(out)
  infer_meta :
    func : EditDistanceInferMeta
    param : [hyps, refs, hypslength, refslength]
  kernel :
    func : edit_distance
    data_type : hyps
  optional : hypslength, refslength
  traits : ForwardOnlyTrait

- op : gather_tree
  doc : >
    The whole sequences of a beam search, from each step's tokens and the beams that they came from, which are both
    [steps, batch, beams].
  args : (Tensor ids, Tensor parents)
  output : Tensor(out)
  infer_meta :
    func : GatherTreeInferMeta
  kernel :
    func : gather_tree
    data_type : ids
  traits : ForwardOnlyTrait
  functional : gather_tree(ids, parents)

- op : viterbi_decode
  doc : >
    The best score of each sequence, and the tags that give it, padded with zeros to the longest length. `potentials`
    is [batch, steps, tags], and `transition_params[i, j]` scores tag j after tag i. With `include_bos_eos_tag`, its
    last row also scores the first tag, and the row before that the last tag.
  args : (Tensor potentials, Tensor transition_params, Tensor lengths, bool include_bos_eos_tag = true)
  output : Tensor(scores), Tensor(path)
  infer_meta :
    func : ViterbiDecodeInferMeta
  kernel :
    func : viterbi_decode
    data_type : potentials
  traits : ForwardOnlyTrait
  amp : black
  samples :
    - {potentials : [2, 4, 3], transition_params : [3, 3], lengths : {shape : [2], values : [4, 2], dtype : int64}}

- op : add_position_encoding
  doc : >
    `alpha * x + beta * encoding`, for x of [batch, steps, features]. The first half of the features get sines of the
    position, at rates from 1 down to 1 / 10000, and the second half get the cosines.
  args : (Tensor x, float alpha = 1.0, float beta = 1.0)
  output : Tensor(out)
  kernel :
    func : add_position_encoding
  backward : auto
