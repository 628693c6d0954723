# The parts of a number, and checks of a tensor's values.

- op : logaddexp
  doc : The logarithm of `exp(x) + exp(y)`, without overflow.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  infer_meta :
    func : FloatResultInferMeta
  kernel :
    func : logaddexp
  promote : x, y
  backward : logaddexp_grad
  amp : black
  method : logaddexp

- backward_op : logaddexp_grad
  forward : logaddexp (Tensor x, Tensor y) -> Tensor(out)
  args : (Tensor x, Tensor y, Tensor out_grad)
  output : Tensor(x_grad), Tensor(y_grad)
  kernel :
    func : logaddexp_grad
    data_type : out_grad
  promote : x, y, out_grad
  backward : auto

- op : lcm
  doc : The least common multiple, which is 0 if x or y is.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  kernel :
    func : lcm
  promote : x, y
  inplace : (x -> out)
  traits : ForwardOnlyTrait
  method : lcm

- op : frac
  doc : The fractional part, which has the sign of x.
  args : (Tensor x)
  output : Tensor(out)
  kernel :
    func : frac
  inplace : (x -> out)
  adjoint : assign(out_grad)
  method : frac

- op : frexp
  doc : The mantissa, of a magnitude in [0.5, 1), and the power of two whose product is x. Both have its dtype.
  args : (Tensor x)
  output : Tensor(mantissa), Tensor(exponent)
  kernel :
    func : frexp
  backward : auto
  amp : none
  method : frexp

- op : signbit
  doc : Whether the sign is negative, as that of -0.0 is.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : BoolResultInferMeta
  kernel :
    func : signbit
  traits : ForwardOnlyTrait
  amp : none
  method : signbit

- op : increment
  doc : The one element of x plus `value`, which is first cast to its dtype.
  args : (Tensor x, float value = 1.0)
  output : Tensor(out)
  infer_meta :
    func : IncrementInferMeta
    param : [x]
  kernel :
    func : increment
  inplace : (x -> out)
  adjoint : assign(out_grad)
  traits : InPlaceKernelTrait
  amp : none
  samples :
    - {x : [1]}

- op : shard_index
  doc : With index_num indices cut into nshards equal ranges, the place of each index in range shard_id, or
    ignore_value if it is in another.
  args : (Tensor input, int index_num, int nshards, int shard_id, int ignore_value = -1)
  require : index_num > 0, 0 <= shard_id < nshards
  output : Tensor(out)
  kernel :
    func : shard_index
  traits : ForwardOnlyTrait
  method : shard_index(input, index_num, nshards, shard_id, ignore_value)
  samples :
    - {input : {values : [1, 7], dtype : int64}, index_num : 8, nshards : 2, shard_id : 1}

- op : allclose
  doc : One bool, set if `isclose` holds for every element.
  args : (Tensor x, Tensor y, Scalar(double) rtol = 1e-5, Scalar(double) atol = 1e-8, bool equal_nan = false)
  output : Tensor(out)
  composite : allclose(x, y, rtol, atol, equal_nan)
  promote : x, y
  traits : ForwardOnlyTrait, ComparisonTrait
  method : allclose

- op : accuracy_check
  doc : The same as `isclose`, but it raises an error that names fn_name unless that holds for every element.
  args : (Tensor x, Tensor y, str fn_name, double rtol = 1e-5, double atol = 1e-8, bool equal_nan = false)
  output : Tensor(out)
  infer_meta :
    func : BoolResultInferMeta
    param : [x, y]
  kernel :
    func : accuracy_check
  promote : x, y
  traits : ForwardOnlyTrait, SideEffectTrait
  amp : none
  samples :
    - {x : {values : [1, 2]}, y : {values : [1, 2]}, fn_name : f}

- op : check_numerics
  doc : The counts of NaNs, infinities and zeros, and the maximum, minimum and mean. A NaN or an infinity raises at
    level 0, and is reported at level 1. Level 2 also reports what float16 cannot hold, level 3 every tensor, and level
    -1 nothing.
  args : (Tensor tensor, str op_type = "", str var_name = "", int check_nan_inf_level = 0, int stack_height_limit = -1,
    str output_dir = "")
  require : -1 <= check_nan_inf_level <= 3, output_dir == ""
  output : Tensor(stats), Tensor(values)
  infer_meta :
    func : CheckNumericsInferMeta
    param : [tensor]
  kernel :
    func : check_numerics
    param : [tensor, op_type, var_name, check_nan_inf_level]
  traits : ForwardOnlyTrait, SideEffectTrait
  amp : none
