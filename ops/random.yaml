# Random numbers from the rarer distributions

- op : exponential_
  doc : Overwrite x with exponential samples of the rate lam.
  args : (Tensor x, float lam = 1.0)
  require : lam > 0
  output : Tensor(out)
  infer_meta :
    func : UnchangedInferMeta
    param : [x]
  kernel :
    func : exponential
    param : [lam]
    data_type : x
  inplace : (x -> out)
  traits : ForwardOnlyTrait, SideEffectTrait, RandomTrait
  amp : none
  method : exponential_

- op : poisson
  doc : Poisson samples, each of the rate that x gives for it.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : UnchangedInferMeta
  kernel :
    func : poisson
  traits : ForwardOnlyTrait, SideEffectTrait, RandomTrait
  function : poisson
  samples :
    - {x : {shape : [2, 3], range : [0, 30]}}

- op : binomial
  doc : The number of successes in `count` trials of the probability `prob`, as int64.
  args : (Tensor count, Tensor prob)
  output : Tensor(out)
  infer_meta :
    func : BinomialInferMeta
  kernel :
    func : binomial
    data_type : prob
  traits : ForwardOnlyTrait, SideEffectTrait, RandomTrait
  amp : none
  function : binomial
  samples :
    - {count : {values : [3, 100]}, prob : {shape : [2], range : [0, 1]}}

- op : standard_gamma
  doc : Gamma samples of scale 1, each of the shape that x gives for it.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : UnchangedInferMeta
  kernel :
    func : standard_gamma
  traits : ForwardOnlyTrait, SideEffectTrait, RandomTrait
  function : standard_gamma
  samples :
    - {x : {shape : [2, 3], range : [0.1, 5]}}

- op : dirichlet
  doc : Dirichlet samples along the last axis, with the concentrations alpha.
  args : (Tensor alpha)
  output : Tensor(out)
  composite : dirichlet(alpha)
  traits : ForwardOnlyTrait, SideEffectTrait, RandomTrait
  samples :
    - {alpha : {shape : [2, 3], range : [0.1, 5]}}
