- op : add_rms_norm
  args : (Tensor x, Tensor residual, Tensor weight, float epsilon = 1e-6)
  output : Tensor(out), Tensor(total)
  kernel :
    func : add_rms_norm
  backward : auto

- op : rotary
  args : (Tensor x, Tensor cos, Tensor sin)
  output : Tensor(out)
  kernel :
    func : rotary
  backward : auto

- op : capped_softmax
  args : (Tensor x, float cap = 30.0)
  output : Tensor(out)
  kernel :
    func : capped_softmax
  backward : auto

- op : linear_cross_entropy
  args : (Tensor x, Tensor weight, Tensor label)
  output : Tensor(loss)
  kernel :
    func : linear_cross_entropy
    data_type : x
  backward : auto

- op : selective_scan
  args : (Tensor u, Tensor delta, Tensor a, Tensor b, Tensor c)
  output : Tensor(out)
  kernel :
    func : selective_scan
  backward : auto

- op : window_attention
  args : (Tensor q, Tensor k, Tensor v, int window = 128)
  output : Tensor(out)
  kernel :
    func : window_attention
  backward : auto

- op : muon_
  args : (Tensor param, Tensor grad, Tensor velocity, Tensor learning_rate, float mu = 0.95)
  output : Tensor(param_out), Tensor(velocity_out)
  kernel :
    func : muon
    data_type : param
  scalars : learning_rate
  inplace : (param -> param_out), (velocity -> velocity_out)
