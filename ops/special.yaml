# Special functions. Integers give float32.

- op : lgamma
  doc : The logarithm of the absolute value of the gamma function.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : FloatResultInferMeta
  kernel :
    func : lgamma
  inplace : (x -> out)
  backward : lgamma_grad
  method : lgamma
  amp : black

- backward_op : lgamma_grad
  forward : lgamma (Tensor x) -> Tensor(out)
  args : (Tensor x, Tensor out_grad)
  output : Tensor(x_grad)
  composite : polygamma_grad(x, out_grad, -1)

- op : gammaln
  doc : Another name for `lgamma`.
  args : (Tensor x)
  output : Tensor(out)
  invoke : lgamma(x)
  inplace : (x -> out)
  method : gammaln

- op : digamma
  doc : The derivative of `lgamma`.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : FloatResultInferMeta
  kernel :
    func : digamma
  inplace : (x -> out)
  backward : digamma_grad
  method : digamma
  amp : black

- backward_op : digamma_grad
  forward : digamma (Tensor x) -> Tensor(out)
  args : (Tensor x, Tensor out_grad)
  output : Tensor(x_grad)
  composite : polygamma_grad(x, out_grad, 0)

- op : polygamma
  doc : The nth derivative of `digamma`.
  args : (Tensor x, int n)
  require : 0 <= n <= 10000
  output : Tensor(out)
  infer_meta :
    func : FloatResultInferMeta
    param : [x]
  kernel :
    func : polygamma
  inplace : (x -> out)
  backward : polygamma_grad
  method : polygamma
  amp : black

- backward_op : polygamma_grad
  forward : polygamma (Tensor x, int n) -> Tensor(out)
  args : (Tensor x, Tensor out_grad, int n)
  output : Tensor(x_grad)
  composite : polygamma_grad(x, out_grad, n)

- op : gammainc
  doc : The regularised lower incomplete gamma function of shape x at y. Only y has a gradient.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  kernel :
    func : gammainc
  promote : x, y
  inplace : (x -> out)
  backward : gammainc_grad
  method : gammainc
  amp : black

- backward_op : gammainc_grad
  forward : gammainc (Tensor x, Tensor y) -> Tensor(out)
  args : (Tensor x, Tensor y, Tensor out_grad, float sign = 1.0)
  output : Tensor(y_grad)
  kernel :
    func : gammainc_grad
  promote : x, y, out_grad

- op : gammaincc
  doc : 1 - gammainc(x, y), which keeps its digits where it is small.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  kernel :
    func : gammaincc
  promote : x, y
  inplace : (x -> out)
  backward : gammaincc_grad
  method : gammaincc
  amp : black

- backward_op : gammaincc_grad
  forward : gammaincc (Tensor x, Tensor y) -> Tensor(out)
  args : (Tensor x, Tensor y, Tensor out_grad, float sign = -1.0)
  output : Tensor(y_grad)
  kernel :
    func : gammainc_grad
  promote : x, y, out_grad

- op : erfinv
  doc : The inverse of `erf`.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : FloatResultInferMeta
  kernel :
    func : erfinv
  inplace : (x -> out)
  backward : erfinv_grad
  method : erfinv
  amp : black
  samples :
    - {x : {shape : [2, 3], range : [-0.9, 0.9]}}

- backward_op : erfinv_grad
  forward : erfinv (Tensor x) -> Tensor(out)
  args : (Tensor out, Tensor out_grad)
  output : Tensor(x_grad)
  kernel :
    func : erfinv_grad
  backward : auto

- op : i0
  doc : The modified Bessel function of the first kind and order 0.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : FloatResultInferMeta
  kernel :
    func : i0
  inplace : (x -> out)
  backward : i0_grad
  method : i0
  amp : black

- backward_op : i0_grad
  forward : i0 (Tensor x) -> Tensor(out)
  args : (Tensor x, Tensor out_grad)
  output : Tensor(x_grad)
  composite : i0_grad(x, out_grad)

- op : i0e
  doc : i0(x) * exp(-|x|), which does not overflow.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : FloatResultInferMeta
  kernel :
    func : i0e
  backward : i0e_grad
  method : i0e
  amp : black

- backward_op : i0e_grad
  forward : i0e (Tensor x) -> Tensor(out)
  args : (Tensor x, Tensor out, Tensor out_grad)
  output : Tensor(x_grad)
  composite : i0e_grad(x, out, out_grad)

- op : i1
  doc : The modified Bessel function of the first kind and order 1.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : FloatResultInferMeta
  kernel :
    func : i1
  backward : i1_grad
  method : i1
  amp : black

- backward_op : i1_grad
  forward : i1 (Tensor x) -> Tensor(out)
  args : (Tensor x, Tensor out, Tensor out_grad)
  output : Tensor(x_grad)
  composite : i1_grad(x, out, out_grad)

- op : i1e
  doc : i1(x) * exp(-|x|), which does not overflow.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : FloatResultInferMeta
  kernel :
    func : i1e
  backward : i1e_grad
  method : i1e
  amp : black

- backward_op : i1e_grad
  forward : i1e (Tensor x) -> Tensor(out)
  args : (Tensor x, Tensor out, Tensor out_grad)
  output : Tensor(x_grad)
  composite : i1e_grad(x, out, out_grad)

- op : sinc
  doc : sin(pi * x) / (pi * x), and 1 at zero.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : FloatResultInferMeta
  kernel :
    func : sinc
  inplace : (x -> out)
  backward : auto
  method : sinc

- op : multigammaln
  doc : The logarithm of the multivariate gamma function in p dimensions.
  args : (Tensor x, int p)
  require : 1 <= p <= 10000
  output : Tensor(out)
  composite : multigammaln(x, p)
  inplace : (x -> out)
  method : multigammaln
