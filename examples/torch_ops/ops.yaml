- op : snake
  doc : x + sin(a x)^2 / a, an activation by Ziyin, Hartwig and Ueda (2020).
  args : (Tensor x, float a = 1.0)
  output : Tensor(out)
  kernel :
    func : snake
  backward : auto

- op : lion_
  doc : One step of Lion (Chen et al., 2023), which moves each weight by the sign of a momentum.
  args : (Tensor param, Tensor grad, Tensor learning_rate, Tensor moment, float beta1 = 0.9, float beta2 = 0.99,
    float weight_decay = 0)
  output : Tensor(param_out), Tensor(moment_out)
  kernel :
    func : lion
    data_type : param
  scalars : learning_rate
  inplace : (param -> param_out), (moment -> moment_out)
