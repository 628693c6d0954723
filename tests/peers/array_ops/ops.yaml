- op : scaled_norm
  args : (Tensor x, Tensor weight, Tensor bias, float epsilon = 1e-3)
  output : Tensor(out), Tensor(squares)
  kernel :
    func : scaled_norm
  optional : bias
  inplace : (x -> out)
  backward : auto

- op : swap_halves
  args : (Tensor x, int copies = 1, float floor = 0.0)
  output : Tensor(out)
  kernel :
    func : swap_halves
  backward : auto

- op : picked_product
  args : (Tensor x, Tensor weight, Tensor label)
  output : Tensor(out)
  kernel :
    func : picked_product
  backward : auto
  amp : white

- op : causal_mix
  args : (Tensor x)
  output : Tensor(out)
  kernel :
    func : causal_mix
  backward : auto

- op : decayed_sum
  args : (Tensor x, Tensor decay)
  output : Tensor(out)
  kernel :
    func : decayed_sum
  backward : auto

- op : centre_all
  args : (Tensor[] xs)
  output : Tensor[](outs){xs.size()}
  kernel :
    func : centre_all
  backward : auto

- op : blend
  args : (Tensor x, Tensor y, float share = 0.25)
  output : Tensor(out)
  kernel :
    func : blend
  promote : x, y
  inplace : (x -> out)
  backward : auto
