# Routing tokens in a mixture of experts. A token whose expert is negative is dropped.

- op : number_count
  doc : How many tokens each of upper_range experts has.
  args : (Tensor numbers, int upper_range)
  require : upper_range > 0
  output : Tensor(out)
  kernel :
    func : number_count
  traits : ForwardOnlyTrait
  samples :
    - {numbers : &tokens {values : [1, 0, -1, 1], dtype : int64}, upper_range : 2}

- op : assign_pos
  doc : >-
    The positions of the tokens, grouped by expert, with the latest first. cum_count holds the running sums of
    number_count, and eff_num_len the last of them.
  args : (Tensor x, Tensor cum_count, Tensor eff_num_len)
  output : Tensor(out)
  infer_meta :
    func : AssignPosInferMeta
  kernel :
    func : assign_pos
  traits : ForwardOnlyTrait
  samples :
    - {x : *tokens, cum_count : &counts {values : [1, 3], dtype : int64}, eff_num_len : {values : [3], dtype : int64}}

- op : limit_by_capacity
  doc : The counts [n_worker * experts], cut so that each expert gets at most its capacity. Earlier workers come first.
  args : (Tensor expert_count, Tensor capacity, int n_worker)
  require : n_worker > 0
  output : Tensor(out)
  kernel :
    func : limit_by_capacity
  traits : ForwardOnlyTrait
  samples :
    - {expert_count : *counts, capacity : *counts, n_worker : 1}

- op : prune_gate_by_capacity
  doc : gate_idx, with the tokens dropped that come after an expert's first expert_count.
  args : (Tensor gate_idx, Tensor expert_count, int64_t n_expert = 0, int64_t n_worker = 0)
  output : Tensor(out_gate_idx)
  kernel :
    func : prune_gate_by_capacity
  traits : ForwardOnlyTrait
  samples :
    - {gate_idx : *tokens, expert_count : *counts, n_expert : 2, n_worker : 1}

- op : random_routing
  doc : The two experts of each token, with the second dropped where twice its weight is below the random number prob.
  args : (Tensor prob, Tensor topk_value, Tensor topk_idx)
  output : Tensor(out)
  kernel :
    func : random_routing
  inplace : (topk_idx -> out)
  traits : ForwardOnlyTrait
  samples :
    - {prob : [2], topk_value : [2, 2], topk_idx : {shape : [2, 2], values : [0, 1, 1, 0], dtype : int64}}
