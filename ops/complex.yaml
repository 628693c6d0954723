# Complex numbers

- op : complex
  doc : The complex numbers with these real and imaginary parts, which broadcast together.
  args : (Tensor real, Tensor imag)
  output : Tensor(out)
  infer_meta :
    func : ComplexInferMeta
  kernel :
    func : complex_of
  backward : complex_grad
  amp : none
  function : complex

- backward_op : complex_grad
  forward : complex (Tensor real, Tensor imag) -> Tensor(out)
  args : (Tensor out_grad)
  output : Tensor(real_grad), Tensor(imag_grad)
  composite : complex_grad(out_grad, real_grad, imag_grad)

- op : real
  doc : A copy of the real part.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : RealResultInferMeta
  kernel :
    func : real_part
  adjoint : cast(out_grad, x.dtype())
  amp : none
  method : real

- op : imag
  doc : A copy of the imaginary part, which is zero for real numbers.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : RealResultInferMeta
  kernel :
    func : imaginary_part
  backward : imag_grad
  amp : none
  method : imag

- backward_op : imag_grad
  forward : imag (Tensor x) -> Tensor(out)
  args : (Tensor x, Tensor out_grad)
  output : Tensor(x_grad)
  composite : imag_grad(x, out_grad)
  no_need_buffer : x

- op : conj
  doc : The complex conjugate.
  args : (Tensor x)
  output : Tensor(out)
  kernel :
    func : conj
  adjoint : conj(out_grad)
  method : conj

- op : angle
  doc : The angle from the positive real axis, in radians from -pi to pi.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : RealResultInferMeta
  kernel :
    func : angle
  backward : auto
  method : angle

- op : as_complex
  doc : A complex copy of x, whose last axis holds a real and an imaginary part.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : AsComplexInferMeta
  kernel :
    func : as_complex
  adjoint : as_real(out_grad)
  amp : none
  method : as_complex
  samples :
    - {x : [3, 2]}

- op : as_real
  doc : A real copy of x, with a last axis that holds the real and the imaginary part.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : AsRealInferMeta
  kernel :
    func : as_real
  adjoint : as_complex(out_grad)
  amp : none
  method : as_real
