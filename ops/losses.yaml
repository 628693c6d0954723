# Losses over classes, metrics, and the random activations

- op : cross_entropy_with_softmax
  doc : >
    The softmax along `axis`, and each sample's cross entropy with that axis kept at size 1. Without `use_softmax`,
    input holds the probabilities already. It is computed stably whatever `numeric_stable_mode` says.
  args : (Tensor input, Tensor label, bool soft_label = false, bool use_softmax = true,
    bool numeric_stable_mode = true, int ignore_index = -100, int axis = -1)
  output : Tensor(softmax), Tensor(loss)
  composite : cross_entropy_with_softmax(input, label, soft_label, use_softmax, ignore_index, axis)
  inplace : (input -> softmax)
  amp : black

- op : margin_cross_entropy
  doc : >
    Softmax cross entropy of `scale` times the cosines in logits, where that of the label's angle t becomes
    `cos(margin1 * t + margin2) - margin3` (Deng et al., 2019). One rank must hold all classes.
  args : (Tensor logits, Tensor label, bool return_softmax = false, int ring_id = 0, int rank = 0, int nranks = 1,
    float margin1 = 1.0, float margin2 = 0.5, float margin3 = 0.0, float scale = 64.0)
  require : nranks == 1, rank == 0
  output : Tensor(softmax), Tensor(loss)
  kernel :
    func : margin_cross_entropy
    param : [logits, label, margin1, margin2, margin3, scale]
    data_type : logits
  backward : auto
  amp : black
  samples :
    - {logits : {shape : [2, 3], range : [-0.9, 0.9]}, label : {values : [2, 0], dtype : int64}, scale : 4}

- op : class_center_sample
  doc : >
    The classes that occur in label, in order, followed by random others up to `num_samples` in all, and each label's
    position among them (An et al., 2021). One rank must hold all classes.
  args : (Tensor label, int num_classes, int num_samples, int ring_id = 0, int rank = 0, int nranks = 1,
    bool fix_seed = false, int seed = 0)
  require : 0 < num_samples <= num_classes, nranks == 1, rank == 0
  output : Tensor(remapped_label), Tensor(sampled_local_class_center)
  composite : class_center_sample(label, num_classes, num_samples, fix_seed, seed)
  traits : ForwardOnlyTrait, SideEffectTrait, RandomTrait
  samples :
    - {label : {shape : [3], values : [3, 0, 3], dtype : int64}, num_classes : 9, num_samples : 4}

- op : hsigmoid_loss
  doc : >
    The logistic losses of the choices on the way to each label in a binary tree, whose nodes are the rows of w (Morin
    and Bengio, 2005). The tree is complete, unless `path` gives each sample's nodes, up to the first negative, and
    `code` its choices. A path adds log(2) for each step that it is short of the longest. `pre_out` is the softplus of
    each step's logit, and `w_out` is absent. The gradient of w is dense, whatever `is_sparse` says.
  args : (Tensor x, Tensor label, Tensor w, Tensor bias, Tensor path, Tensor code, int num_classes, bool is_sparse)
  output : Tensor(out), Tensor(pre_out), Tensor(w_out)
  kernel :
    func : hsigmoid_loss
    param : [x, label, w, bias, path, code, num_classes]
    data_type : x
  optional : bias, path, code, w_out
  backward : auto
  amp : black
  samples :
    - {x : [2, 3], label : {values : [4, 0], dtype : int64}, w : [4, 3], bias : [4, 1], path : null, code : null,
      num_classes : 5, is_sparse : false}

- op : identity_loss
  doc : The sum of x if `reduction` is 0, its mean if 1, and a copy if 2.
  args : (Tensor x, int reduction = 1)
  require : 0 <= reduction <= 2
  output : Tensor(out)
  composite : identity_loss(x, reduction)

- op : accuracy
  doc : >
    The share of the rows of indices that hold their label, their number, and the number of rows. x holds the scores
    at those indices, which are not read.
  args : (Tensor x, Tensor indices, Tensor label)
  output : Tensor(accuracy), Tensor(correct), Tensor(total)
  kernel :
    func : accuracy
    param : [indices, label]
    data_type : indices
  traits : ForwardOnlyTrait
  samples :
    - x : [2, 1]
      indices : {shape : [2, 1], values : [1, 2], dtype : int64}
      label : {values : [1, 0], dtype : int64}

- op : auc
  doc : >
    Count the probabilities in the last column of x into histograms of the positive and the negative samples, and give
    the area under their ROC curve. A histogram has `num_thresholds + 1` bins. With `slide_steps`, only so many of the
    latest batches count, and a state holds their histograms, the sum of those, and the number of batches so far. A
    batch whose `ins_tag_weight` starts with 0 is taken to be empty.
  args : (Tensor x, Tensor label, Tensor stat_pos, Tensor stat_neg, Tensor ins_tag_weight, str curve = "ROC",
    int num_thresholds = (2 << 12) - 1, int slide_steps = 1)
  require : curve in {"ROC"}, num_thresholds > 0, slide_steps >= 0
  output : Tensor(auc), Tensor(stat_pos_out), Tensor(stat_neg_out)
  kernel :
    func : auc
    param : [x, label, stat_pos, stat_neg, ins_tag_weight, num_thresholds, slide_steps]
    data_type : stat_pos
  optional : ins_tag_weight
  inplace : (stat_pos -> stat_pos_out), (stat_neg -> stat_neg_out)
  traits : ForwardOnlyTrait
  amp : none
  samples :
    - x : {shape : [2, 2], range : [0, 1], dtype : float32}
      label : {values : [1, 0], dtype : int64}
      stat_pos : {values : [0, 1, 2], dtype : int64}
      stat_neg : {values : [2, 1, 0], dtype : int64}
      ins_tag_weight : null
      num_thresholds : 2
      slide_steps : 0

- op : rrelu
  doc : >
    x, with each negative element times a random slope from `lower` to `upper`, or with `is_test` their mean (Xu et
    al., 2015).
  args : (Tensor x, float lower = 1.0f/8, float upper = 1.0f/3, bool is_test = false)
  require : 0 <= lower <= upper <= 1
  output : Tensor(out)
  composite : rrelu(x, lower, upper, is_test)
  traits : SideEffectTrait, RandomTrait

- op : gumbel_softmax
  doc : >
    The softmax of x plus Gumbel noise, over `temperature` (Jang et al., 2017). With `hard` the result is one-hot, and
    has the gradient of the soft one.
  args : (Tensor x, float temperature = 1.0, bool hard = false, int axis = -1)
  require : temperature > 0
  output : Tensor(out)
  composite : gumbel_softmax(x, temperature, hard, axis)
  functional : gumbel_softmax
  traits : SideEffectTrait, RandomTrait

- op : glu
  doc : The first half of x along `axis`, times the sigmoid of the second (Dauphin et al., 2017).
  args : (Tensor x, int axis = -1)
  output : Tensor(out)
  kernel :
    func : glu
  backward : glu_grad
  functional : glu
  layer : GLU
  samples :
    - {x : [3, 4]}

- backward_op : glu_grad
  forward : glu (Tensor x, int axis) -> Tensor(out)
  args : (Tensor x, Tensor out_grad, int axis)
  output : Tensor(x_grad)
  kernel :
    func : glu_grad
    data_type : x
  backward : auto

- op : fused_softmax_mask
  doc : The softmax of `x + mask` over the last axis.
  args : (Tensor x, Tensor mask)
  output : Tensor(out)
  composite : fused_softmax_mask(x, mask)

- op : fused_softmax_mask_upper_triangle
  doc : The softmax of each row of a matrix up to the diagonal, with zeros to the right of that.
  args : (Tensor X)
  output : Tensor(Out)
  composite : causal_softmax(X)
