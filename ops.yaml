# The core ops. The other families are in ops/.
# docs/specs.md describes the keys; run `make gen` after a change.

# Constants and copies

- op : full
  doc : A tensor of `shape` in which every element is `value`.
  args : (IntArray shape, Scalar(double) value, DataType dtype = DataType::FLOAT32, Place place = {})
  output : Tensor(out)
  infer_meta :
    func : CreateInferMeta
    param : [shape, dtype]
  kernel :
    func : full
    param : [value]
    data_type : dtype
    backend : place
  traits : ForwardOnlyTrait
  role : full

- op : full_like
  doc : A tensor shaped like x in which every element is `value`.
  args : (Tensor x, Scalar value, DataType dtype = DataType::UNDEFINED, Place place = {})
  output : Tensor(out)
  infer_meta :
    func : CreateLikeInferMeta
    param : [x, dtype]
  kernel :
    func : full
    param : [value]
    data_type : dtype > x
    backend : place > x
  no_need_buffer : x
  traits : ForwardOnlyTrait
  role : full_like

- op : full_int_array
  doc : A vector of the given integers.
  args : (int64_t[] value, DataType dtype = DataType::INT64, Place place = {})
  output : Tensor(out)
  infer_meta :
    func : VectorInferMeta
    param : [value, dtype]
  kernel :
    func : full_int_array
    param : [value]
    data_type : dtype
    backend : place
  traits : ForwardOnlyTrait
  role : int_array

- op : shape
  doc : The sizes of `input`, as an int64 vector. A program learns them when it runs.
  args : (Tensor input)
  output : Tensor(out)
  infer_meta :
    func : ShapeInferMeta
  kernel :
    func : shape
  no_need_buffer : input
  traits : ForwardOnlyTrait, SizesTrait
  function : shape(input)

- op : assign
  doc : A contiguous copy of x.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : UnchangedInferMeta
  kernel :
    func : copy
  backward : assign_grad
  role : copy
  traits : IdentityTrait
  amp : none
  function : clone

- op : cast
  doc : A copy of x in another dtype. Floats become integers by dropping the fraction.
  args : (Tensor x, DataType dtype)
  output : Tensor(out)
  infer_meta :
    func : CreateLikeInferMeta
    param : [x, dtype]
  kernel :
    func : copy
    param : [x]
    data_type : x
  adjoint : cast(out_grad, x.dtype())
  method : cast, astype
  role : cast
  traits : IdentityTrait
  amp : none

# Arithmetic

- op : add
  doc : x + y, with broadcasting.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  kernel :
    func : add
  promote : x, y
  inplace : (x -> out)
  backward : add_grad
  method : add, __add__, __radd__
  role : add
  traits : BiasTrait

- op : subtract
  doc : x - y, with broadcasting.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  kernel :
    func : subtract
  promote : x, y
  inplace : (x -> out)
  backward : subtract_grad
  method : subtract, __sub__, __rsub__

- op : multiply
  doc : x * y, with broadcasting.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  kernel :
    func : multiply
  promote : x, y
  inplace : (x -> out)
  backward : multiply_grad
  method : multiply, __mul__, __rmul__

- op : divide
  doc : x / y, with broadcasting. Integers give float32.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  infer_meta :
    func : FloatResultInferMeta
  kernel :
    func : divide
  promote : x, y
  inplace : (x -> out)
  backward : auto
  traits : QuotientTrait
  method : divide, __truediv__, __rtruediv__

- op : negative
  doc : -x.
  args : (Tensor x)
  output : Tensor(out)
  kernel :
    func : negative
  inplace : (x -> out)
  adjoint : negative(out_grad)
  method : neg, negative, __neg__

- op : scale
  doc : x * scale + bias, or (x + bias) * scale if bias_after_scale is false.
  args : (Tensor x, Scalar scale = 1.0, Scalar bias = 0.0, bool bias_after_scale = true)
  output : Tensor(out)
  kernel :
    func : scale,
      scale_rows {selected_rows -> selected_rows}
  inplace : (x -> out)
  adjoint : scale(out_grad, scale, 0.0, true)
  role : scale

# Matrix products

- op : matmul
  doc : The matrix product over the last two axes. Leading axes broadcast, and a 1-D operand is a vector.
  args : (Tensor x, Tensor y, bool transpose_x = false, bool transpose_y = false)
  output : Tensor(out)
  infer_meta :
    func : MatmulInferMeta
  kernel :
    func : matmul
  backward : matmul_grad
  method : matmul, mm(x as input, y as mat2, name), __matmul__, __rmatmul__
  traits : EpilogueTrait, MatrixProductTrait
  amp : white

- op : linear
  doc : x @ weight + bias in one launch, for a weight of [in_features, out_features]. A program shows two ops.
  args : (Tensor x, Tensor weight, Tensor bias)
  output : Tensor(out)
  infer_meta :
    func : LinearInferMeta
  kernel :
    func : linear
  composite : linear(x, weight, bias)
  optional : bias
  backward : linear_grad
  traits : DecomposableTrait
  functional : linear
  samples :
    - {x : [3, 5], weight : [5, 4], bias : [4]}
    - {x : [2, 17, 8], weight : [8, 128], bias : [128]}

- op : kron
  doc : The Kronecker product, which has a copy of y, times an element of x, in the place of each of those.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  kernel :
    func : kron
  promote : x, y
  backward : auto
  method : kron

- op : cross
  doc : The cross products of the vectors along `axis`, which by default is the first of size 3.
  args : (Tensor x, Tensor y, int axis = 9)
  output : Tensor(out)
  kernel :
    func : cross
  promote : x, y
  backward : auto
  method : cross
  samples :
    - {x : [2, 3], y : [2, 3]}

- op : multi_dot
  doc : The product of matrices, taken in the cheapest order. The first and the last may be vectors.
  args : (Tensor[] x)
  output : Tensor(out)
  kernel :
    func : multi_dot
  backward : auto
  function : multi_dot
  amp : white
  samples :
    - {x : [[2, 3], [3, 4], [4, 2]]}

- op : bilinear
  doc : For each output i, the first vector times weight[i] times the second, plus bias[0, i]. Rows are samples.
  args : (Tensor x, Tensor y, Tensor weight, Tensor bias)
  output : Tensor(out)
  kernel :
    func : bilinear
  optional : bias
  backward : auto
  functional : bilinear(x as x1, y as x2, weight, bias, name)
  samples :
    - {x : [2, 3], y : [2, 4], weight : [5, 3, 4], bias : [1, 5]}

- op : diag_embed
  doc : Matrices on the axes dim1 and dim2, with the last axis of input on the diagonal `offset` above the main one.
  args : (Tensor input, int offset = 0, int dim1 = -2, int dim2 = -1)
  output : Tensor(out)
  kernel :
    func : diag_embed
  backward : auto
  method : diag_embed(input, offset, dim1, dim2)
  functional : diag_embed(input, offset, dim1, dim2)

# Functions of one number

- op : exp
  doc : e to the power x. Integers give float32.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : FloatResultInferMeta
  kernel :
    func : exp
  inplace : (x -> out)
  backward : exp_grad
  method : exp
  amp : black

- op : expm1
  doc : exp(x) - 1, accurate near zero. Integers give float32.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : FloatResultInferMeta
  kernel :
    func : expm1
  inplace : (x -> out)
  backward : auto
  method : expm1
  amp : black

- op : log
  doc : The natural logarithm. Integers give float32.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : FloatResultInferMeta
  kernel :
    func : log
  inplace : (x -> out)
  backward : auto
  method : log
  amp : black

- op : log2
  doc : The logarithm to base 2. Integers give float32.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : FloatResultInferMeta
  kernel :
    func : log2
  inplace : (x -> out)
  backward : auto
  method : log2
  amp : black

- op : log10
  doc : The logarithm to base 10. Integers give float32.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : FloatResultInferMeta
  kernel :
    func : log10
  inplace : (x -> out)
  backward : auto
  method : log10
  amp : black

- op : log1p
  doc : log(1 + x), accurate near zero. Integers give float32.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : FloatResultInferMeta
  kernel :
    func : log1p
  inplace : (x -> out)
  backward : auto
  method : log1p

- op : sqrt
  doc : The square root. Integers give float32.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : FloatResultInferMeta
  kernel :
    func : sqrt
  inplace : (x -> out)
  backward : sqrt_grad
  method : sqrt

- op : cbrt
  doc : The cube root, which has the sign of x.
  args : (Tensor x)
  output : Tensor(out)
  kernel :
    func : cbrt
  backward : auto

- op : rsqrt
  doc : 1 / sqrt(x). Integers give float32.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : FloatResultInferMeta
  kernel :
    func : rsqrt
  inplace : (x -> out)
  backward : rsqrt_grad
  method : rsqrt
  amp : black

- op : reciprocal
  doc : 1 / x. Integers give float32.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : FloatResultInferMeta
  kernel :
    func : reciprocal
  inplace : (x -> out)
  backward : reciprocal_grad
  method : reciprocal
  amp : black

- op : sin
  doc : The sine of an angle in radians. Integers give float32.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : FloatResultInferMeta
  kernel :
    func : sin
  inplace : (x -> out)
  backward : auto
  method : sin

- op : cos
  doc : The cosine of an angle in radians. Integers give float32.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : FloatResultInferMeta
  kernel :
    func : cos
  inplace : (x -> out)
  backward : auto
  method : cos

- op : tan
  doc : The tangent of an angle in radians. Integers give float32.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : FloatResultInferMeta
  kernel :
    func : tan
  inplace : (x -> out)
  backward : auto
  method : tan
  amp : black

- op : asin
  doc : The inverse sine. Integers give float32.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : FloatResultInferMeta
  kernel :
    func : asin
  inplace : (x -> out)
  backward : auto
  method : asin
  amp : black

- op : acos
  doc : The inverse cosine. Integers give float32.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : FloatResultInferMeta
  kernel :
    func : acos
  inplace : (x -> out)
  backward : auto
  method : acos
  amp : black

- op : atan
  doc : The inverse tangent. Integers give float32.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : FloatResultInferMeta
  kernel :
    func : atan
  inplace : (x -> out)
  backward : auto
  method : atan

- op : sinh
  doc : The hyperbolic sine. Integers give float32.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : FloatResultInferMeta
  kernel :
    func : sinh
  inplace : (x -> out)
  backward : auto
  method : sinh
  amp : black

- op : cosh
  doc : The hyperbolic cosine. Integers give float32.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : FloatResultInferMeta
  kernel :
    func : cosh
  inplace : (x -> out)
  backward : auto
  method : cosh
  amp : black

- op : tanh
  doc : The hyperbolic tangent. Integers give float32.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : FloatResultInferMeta
  kernel :
    func : tanh
  inplace : (x -> out)
  backward : tanh_grad
  method : tanh
  functional : tanh, tanh_
  layer : Tanh

- op : asinh
  doc : The inverse hyperbolic sine. Integers give float32.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : FloatResultInferMeta
  kernel :
    func : asinh
  inplace : (x -> out)
  backward : auto
  method : asinh

- op : acosh
  doc : The inverse hyperbolic cosine. Integers give float32.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : FloatResultInferMeta
  kernel :
    func : acosh
  inplace : (x -> out)
  backward : auto
  method : acosh

- op : atanh
  doc : The inverse hyperbolic tangent. Integers give float32.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : FloatResultInferMeta
  kernel :
    func : atanh
  inplace : (x -> out)
  backward : auto
  method : atanh
  amp : black

- op : erf
  doc : The error function. Integers give float32.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : FloatResultInferMeta
  kernel :
    func : erf
  inplace : (x -> out)
  backward : auto
  method : erf

- op : square
  doc : x * x.
  args : (Tensor x)
  output : Tensor(out)
  kernel :
    func : square
  inplace : (x -> out)
  backward : auto
  method : square
  amp : black

- op : abs
  doc : The absolute value. Its gradient at zero is zero.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : RealResultInferMeta
  kernel :
    func : absolute
  inplace : (x -> out)
  backward : auto
  method : abs, __abs__

- op : sign
  doc : The sign, which is -1, 0 or 1. NaN stays NaN.
  args : (Tensor x)
  output : Tensor(out)
  kernel :
    func : sign
  inplace : (x -> out)
  backward : auto
  method : sign

- op : floor
  doc : The largest whole number that is not above x.
  args : (Tensor x)
  output : Tensor(out)
  kernel :
    func : floor
  inplace : (x -> out)
  backward : auto
  method : floor

- op : ceil
  doc : The smallest whole number that is not below x.
  args : (Tensor x)
  output : Tensor(out)
  kernel :
    func : ceil
  inplace : (x -> out)
  backward : auto
  method : ceil

- op : trunc
  doc : The input without its fraction.
  args : (Tensor input)
  output : Tensor(out)
  kernel :
    func : trunc
  inplace : (input -> out)
  backward : auto
  method : trunc

- op : round
  doc : x to `decimals` places. A tie goes to the even neighbour.
  args : (Tensor x, int decimals = 0)
  output : Tensor(out)
  kernel :
    func : round_to
  inplace : (x -> out)
  backward : auto

- op : nan_to_num
  doc : x with its NaNs and infinities replaced.
  args : (Tensor x, double nan, double posinf, double neginf)
  output : Tensor(out)
  kernel :
    func : nan_to_num
  inplace : (x -> out)
  backward : auto

- op : fill
  doc : A tensor like x in which every element is `value`. Its gradient is zero.
  args : (Tensor x, Scalar value)
  output : Tensor(out)
  kernel :
    func : fill
  inplace : (x -> out)
  backward : auto
  amp : none

- op : stanh
  doc : scale_b * tanh(scale_a * x).
  args : (Tensor x, float scale_a = 0.67, float scale_b = 1.7159)
  output : Tensor(out)
  kernel :
    func : stanh
  backward : auto
  method : stanh

- op : logit
  doc : log(x / (1 - x)), with x first kept within [eps, 1 - eps] unless eps is 0.
  args : (Tensor x, float eps = 1e-6)
  require : 0 <= eps <= 0.5
  output : Tensor(out)
  kernel :
    func : logit
  inplace : (x -> out)
  backward : auto
  amp : black
  samples :
    - {x : {shape : [2, 3], range : [0.1, 0.9]}}

# Functions of two numbers

- op : pow
  doc : x to the power of the number y.
  args : (Tensor x, Scalar y = 1.0)
  output : Tensor(out)
  kernel :
    func : power_of_number
  inplace : (x -> out)
  backward : auto
  amp : black

- op : elementwise_pow
  doc : x to the power y, with broadcasting.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  kernel :
    func : power
  promote : x, y
  inplace : (x -> out)
  backward : auto
  method : __rpow__

- op : maximum
  doc : The larger of x and y, or NaN if either is. A tie shares the gradient equally.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  kernel :
    func : maximum
  promote : x, y
  inplace : (x -> out)
  backward : maximum_grad
  method : maximum

- op : minimum
  doc : The smaller of x and y, or NaN if either is. A tie shares the gradient equally.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  kernel :
    func : minimum
  promote : x, y
  inplace : (x -> out)
  backward : minimum_grad
  method : minimum

- op : fmax
  doc : The larger of x and y, passing over a NaN. A tie gives x the gradient.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  kernel :
    func : fmax
  promote : x, y
  backward : auto
  method : fmax

- op : fmin
  doc : The smaller of x and y, passing over a NaN. A tie gives x the gradient.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  kernel :
    func : fmin
  promote : x, y
  backward : auto
  method : fmin

- op : floor_divide
  doc : x / y rounded down. Dividing an integer by zero raises ZeroDivisionError.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  kernel :
    func : floor_divide
  promote : x, y
  inplace : (x -> out)
  backward : auto
  method : floor_divide, __floordiv__, __rfloordiv__

- op : remainder
  doc : What floor_divide leaves of x, which has the sign of y.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  kernel :
    func : remainder
  promote : x, y
  inplace : (x -> out)
  backward : auto
  method : remainder, mod, floor_mod, __mod__, __rmod__

- op : atan2
  doc : The angle in radians whose tangent is x / y, in the quadrant that their signs give.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  infer_meta :
    func : FloatResultInferMeta
  kernel :
    func : atan2
  promote : x, y
  backward : auto
  method : atan2

- op : hypot
  doc : sqrt(x * x + y * y), with broadcasting, which overflows only if the result does.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  infer_meta :
    func : FloatResultInferMeta
  kernel :
    func : hypot
  promote : x, y
  backward : auto
  inplace : (x -> out)
  method : hypot

- op : copysign
  doc : The magnitude of x with the sign of y, with broadcasting.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  kernel :
    func : copysign
  promote : x, y
  backward : auto
  inplace : (x -> out)
  method : copysign

- op : gcd
  doc : The greatest common divisor of two integers, with broadcasting.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  kernel :
    func : gcd
  promote : x, y
  traits : ForwardOnlyTrait
  inplace : (x -> out)
  method : gcd

- op : lerp
  doc : x + weight * (y - x), exact at weights of 0 and 1.
  args : (Tensor x, Tensor y, Tensor weight)
  output : Tensor(out)
  kernel :
    func : lerp
  promote : x, y, weight
  inplace : (x -> out)
  backward : auto
  method : lerp

- op : add_n
  doc : The sum of tensors of one shape and dtype.
  args : (Tensor[] inputs)
  output : Tensor(out)
  infer_meta :
    func : AddNInferMeta
  kernel :
    func : add_n
  backward : add_n_grad

- op : heaviside
  doc : 0 where x is negative, y where it is zero, and 1 where it is positive, with broadcasting.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  kernel :
    func : heaviside
  promote : x, y
  backward : auto
  method : heaviside

- op : nextafter
  doc : The float that follows x in the direction of y, with broadcasting.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  infer_meta :
    func : ElementwiseInferMeta
  kernel :
    func : nextafter
  promote : x, y
  traits : ForwardOnlyTrait
  method : nextafter
  amp : none

# Selection

- op : where
  doc : x where `condition` is set, and y elsewhere, with broadcasting.
  args : (Tensor condition, Tensor x, Tensor y)
  output : Tensor(out)
  kernel :
    func : where
  promote : x, y
  inplace : (x -> out)
  backward : where_grad
  role : select

- op : clip
  doc : x kept within [min, max]. The gradient passes at the bounds themselves.
  args : (Tensor x, Scalar min, Scalar max)
  output : Tensor(out)
  kernel :
    func : clip
  inplace : (x -> out)
  backward : clip_grad

# Comparisons and logic

- op : equal
  doc : Whether x == y, with broadcasting.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  infer_meta :
    func : BoolResultInferMeta
  kernel :
    func : equal
  promote : x, y
  traits : ForwardOnlyTrait, ComparisonTrait
  amp : none
  method : equal, __eq__

- op : not_equal
  doc : Whether x != y, with broadcasting.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  infer_meta :
    func : BoolResultInferMeta
  kernel :
    func : not_equal
  promote : x, y
  traits : ForwardOnlyTrait, ComparisonTrait
  amp : none
  method : not_equal, __ne__

- op : less_than
  doc : Whether x < y, with broadcasting.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  infer_meta :
    func : BoolResultInferMeta
  kernel :
    func : less_than
  promote : x, y
  traits : ForwardOnlyTrait, ComparisonTrait
  amp : none
  method : less_than, less, __lt__

- op : less_equal
  doc : Whether x <= y, with broadcasting.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  infer_meta :
    func : BoolResultInferMeta
  kernel :
    func : less_equal
  promote : x, y
  traits : ForwardOnlyTrait, ComparisonTrait
  amp : none
  method : less_equal, __le__

- op : greater_than
  doc : Whether x > y, with broadcasting.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  infer_meta :
    func : BoolResultInferMeta
  kernel :
    func : greater_than
  promote : x, y
  traits : ForwardOnlyTrait, ComparisonTrait
  amp : none
  method : greater_than, greater, __gt__

- op : greater_equal
  doc : Whether x >= y, with broadcasting.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  infer_meta :
    func : BoolResultInferMeta
  kernel :
    func : greater_equal
  promote : x, y
  traits : ForwardOnlyTrait, ComparisonTrait
  amp : none
  method : greater_equal, __ge__

- op : isnan
  doc : Whether each element is NaN.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : BoolResultInferMeta
  kernel :
    func : isnan
  traits : ForwardOnlyTrait
  method : isnan
  amp : none

- op : isinf
  doc : Whether each element is infinite.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : BoolResultInferMeta
  kernel :
    func : isinf
  traits : ForwardOnlyTrait
  method : isinf
  amp : none

- op : isfinite
  doc : Whether each element is neither infinite nor NaN.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : BoolResultInferMeta
  kernel :
    func : isfinite
  traits : ForwardOnlyTrait
  method : isfinite
  amp : none

- op : isclose
  doc : Whether x equals y, or both are finite and |x - y| <= atol + rtol * |y|.
  args : (Tensor x, Tensor y, double rtol = 1e-5, double atol = 1e-8, bool equal_nan = false)
  output : Tensor(out)
  infer_meta :
    func : BoolResultInferMeta
    param : [x, y]
  kernel :
    func : isclose
  promote : x, y
  traits : ForwardOnlyTrait, ComparisonTrait
  amp : none
  method : isclose

- op : equal_all
  doc : One bool, set if x and y have the same shape and elements.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  infer_meta :
    func : EqualAllInferMeta
  kernel :
    func : equal_all
  promote : x, y
  traits : ForwardOnlyTrait, ComparisonTrait
  amp : none
  method : equal_all

- op : logical_and
  doc : Whether both x and y are nonzero, with broadcasting.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  infer_meta :
    func : BoolResultInferMeta
  kernel :
    func : logical_and
  promote : x, y
  traits : ForwardOnlyTrait
  method : logical_and

- op : logical_or
  doc : Whether x or y is nonzero, with broadcasting.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  infer_meta :
    func : BoolResultInferMeta
  kernel :
    func : logical_or
  promote : x, y
  traits : ForwardOnlyTrait
  method : logical_or

- op : logical_xor
  doc : Whether exactly one of x and y is nonzero, with broadcasting.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  infer_meta :
    func : BoolResultInferMeta
  kernel :
    func : logical_xor
  promote : x, y
  traits : ForwardOnlyTrait
  method : logical_xor

- op : logical_not
  doc : Whether x is zero.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : BoolResultInferMeta
  kernel :
    func : logical_not
  traits : ForwardOnlyTrait
  method : logical_not

- op : bitwise_and
  doc : x & y, bit by bit, with broadcasting.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  kernel :
    func : bitwise_and
  promote : x, y
  inplace : (x -> out)
  traits : ForwardOnlyTrait
  method : bitwise_and, __and__, __rand__

- op : bitwise_or
  doc : x | y, bit by bit, with broadcasting.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  kernel :
    func : bitwise_or
  promote : x, y
  inplace : (x -> out)
  traits : ForwardOnlyTrait
  method : bitwise_or, __or__, __ror__

- op : bitwise_xor
  doc : x ^ y, bit by bit, with broadcasting.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  kernel :
    func : bitwise_xor
  promote : x, y
  inplace : (x -> out)
  traits : ForwardOnlyTrait
  method : bitwise_xor, __xor__, __rxor__

- op : bitwise_not
  doc : x with every bit flipped.
  args : (Tensor x)
  output : Tensor(out)
  kernel :
    func : bitwise_not
  inplace : (x -> out)
  traits : ForwardOnlyTrait
  method : bitwise_not, bitwise_invert, __invert__

- op : bitwise_left_shift
  doc : x << y. Arithmetic and logical shifts to the left are the same.
  args : (Tensor x, Tensor y, bool is_arithmetic = true)
  output : Tensor(out)
  kernel :
    func : bitwise_left_shift
    param : [x, y]
  promote : x, y
  inplace : (x -> out)
  traits : ForwardOnlyTrait
  method : __lshift__, __rlshift__

- op : bitwise_right_shift
  doc : x >> y. An arithmetic shift keeps the sign, and a logical one brings in zeros.
  args : (Tensor x, Tensor y, bool is_arithmetic = true)
  output : Tensor(out)
  infer_meta :
    func : ShiftInferMeta
    param : [x, y]
  kernel :
    func : bitwise_right_shift
  inplace : (x -> out)
  traits : ForwardOnlyTrait
  method : __rshift__, __rrshift__

# Activations

- op : relu
  doc : max(x, 0).
  args : (Tensor x)
  output : Tensor(out)
  kernel :
    func : relu
  inplace : (x -> out)
  backward : relu_grad
  traits : RectifierTrait
  functional : relu, relu_
  layer : ReLU

- op : relu6
  doc : min(max(x, 0), 6).
  args : (Tensor x)
  output : Tensor(out)
  kernel :
    func : relu6
  inplace : (x -> out)
  backward : relu6_grad
  functional : relu6
  layer : ReLU6
  traits : ClampTrait

- op : leaky_relu
  doc : x where it is not negative, and negative_slope * x elsewhere.
  args : (Tensor x, float negative_slope = 0.01)
  output : Tensor(out)
  kernel :
    func : leaky_relu
  inplace : (x -> out)
  backward : auto
  functional : leaky_relu, leaky_relu_
  layer : LeakyReLU

- op : hardtanh
  doc : x kept between a lower and an upper bound.
  args : (Tensor x, float t_min = -1.0, float t_max = 1.0)
  require : t_min <= t_max
  output : Tensor(out)
  kernel :
    func : hardtanh
  inplace : (x -> out)
  backward : auto
  functional : hardtanh(x, t_min as min, t_max as max, name), hardtanh_
  layer : Hardtanh
  traits : ClampTrait

- op : hardsigmoid
  doc : slope * x + offset, kept within [0, 1].
  args : (Tensor x, float slope = 0.1666667, float offset = 0.5)
  output : Tensor(out)
  kernel :
    func : hardsigmoid
  inplace : (x -> out)
  backward : auto
  functional : hardsigmoid
  layer : Hardsigmoid(name)

- op : hardswish
  doc : x * relu6(x + 3) / 6 (Howard et al., 2019).
  args : (Tensor x)
  output : Tensor(out)
  kernel :
    func : hardswish
  inplace : (x -> out)
  backward : auto
  functional : hardswish
  layer : Hardswish

- op : elu
  doc : x where it is positive, and alpha * (exp(x) - 1) elsewhere (Clevert et al., 2015).
  args : (Tensor x, float alpha = 1.0)
  output : Tensor(out)
  kernel :
    func : elu
  inplace : (x -> out)
  backward : auto
  functional : elu, elu_
  layer : ELU

- op : selu
  doc : scale * elu(x, alpha). The defaults keep a mean of 0 and a variance of 1 (Klambauer et al., 2017).
  args : (Tensor x, double scale = 1.0507009873554805, double alpha = 1.6732632423543772)
  output : Tensor(out)
  kernel :
    func : selu
  inplace : (x -> out)
  backward : auto
  functional : selu
  layer : SELU

- op : sigmoid
  doc : 1 / (1 + exp(-x)). Integers give float32.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : FloatResultInferMeta
  kernel :
    func : sigmoid
  inplace : (x -> out)
  backward : sigmoid_grad
  method : sigmoid
  functional : sigmoid
  layer : Sigmoid

- op : logsigmoid
  doc : log(sigmoid(x)).
  args : (Tensor x)
  output : Tensor(out)
  kernel :
    func : logsigmoid
  inplace : (x -> out)
  backward : auto
  functional : log_sigmoid
  layer : LogSigmoid

- op : softplus
  doc : log(1 + exp(beta * x)) / beta, or x once beta * x passes `threshold`.
  args : (Tensor x, float beta = 1.0, float threshold = 20.0)
  require : beta != 0
  output : Tensor(out)
  kernel :
    func : softplus
  inplace : (x -> out)
  backward : auto
  amp : black
  functional : softplus
  layer : Softplus

- op : silu
  doc : x * sigmoid(x).
  args : (Tensor x)
  output : Tensor(out)
  kernel :
    func : silu
  inplace : (x -> out)
  backward : silu_grad
  functional : silu(x, inplace, name), swish
  layer : Silu, Swish(name)

- op : mish
  doc : x * tanh(softplus(x)) (Misra, 2019).
  args : (Tensor x)
  output : Tensor(out)
  kernel :
    func : mish
  inplace : (x -> out)
  backward : auto
  functional : mish
  layer : Mish

- op : gelu
  doc : x times the normal distribution function of x, or with `approximate` a tanh that is close to it.
  args : (Tensor x, bool approximate = false)
  output : Tensor(out)
  kernel :
    func : gelu
  inplace : (x -> out)
  backward : gelu_grad

- op : swish
  doc : Another name for `silu`.
  args : (Tensor x)
  output : Tensor(out)
  invoke : silu(x)

- op : celu
  doc : x where it is positive, and alpha * (exp(x / alpha) - 1) elsewhere (Barron, 2017).
  args : (Tensor x, float alpha = 1.0)
  require : alpha != 0
  output : Tensor(out)
  kernel :
    func : celu
  backward : auto
  functional : celu
  layer : CELU

- op : hardshrink
  doc : x where its magnitude is above `threshold`, and 0 elsewhere.
  args : (Tensor x, float threshold = 0.5)
  output : Tensor(out)
  kernel :
    func : hardshrink
  backward : auto
  functional : hardshrink
  layer : Hardshrink

- op : softshrink
  doc : x moved towards zero by `threshold`, and no further than zero.
  args : (Tensor x, float threshold = 0.5)
  require : threshold >= 0
  output : Tensor(out)
  kernel :
    func : softshrink
  backward : auto
  functional : softshrink
  layer : Softshrink

- op : softsign
  doc : x / (1 + |x|).
  args : (Tensor x)
  output : Tensor(out)
  kernel :
    func : softsign
  backward : auto
  functional : softsign
  layer : Softsign

- op : tanh_shrink
  doc : x - tanh(x).
  args : (Tensor x)
  output : Tensor(out)
  kernel :
    func : tanh_shrink
  backward : auto
  functional : tanhshrink
  layer : Tanhshrink
  amp : black

- op : thresholded_relu
  doc : x where it is above `threshold`, and `value` elsewhere.
  args : (Tensor x, float threshold = 1.0, float value = 0.0)
  output : Tensor(out)
  kernel :
    func : thresholded_relu
  inplace : (x -> out)
  backward : auto
  functional : thresholded_relu, thresholded_relu_
  layer : ThresholdedReLU

- op : maxout
  doc : The largest of each run of `groups` channels along `axis` (Goodfellow et al., 2013). Ties share the gradient.
  args : (Tensor x, int groups, int axis = 1)
  require : groups > 0
  output : Tensor(out)
  kernel :
    func : maxout
  backward : auto
  functional : maxout
  layer : Maxout
  samples :
    - {x : [2, 6, 2, 2], groups : 3}

- op : prelu
  doc : >
    x where it is positive, and alpha * x elsewhere. `mode` says whether one slope serves "all", or there is one for
    each "channel" or each "element" of a sample.
  args : (Tensor x, Tensor alpha, str data_format = "NCHW", str mode = "all")
  require : mode in {"all", "channel", "element"},
    data_format in {"NC", "NCL", "NCHW", "NCDHW", "NLC", "NHWC", "NDHWC"}
  output : Tensor(out)
  kernel :
    func : prelu
  backward : auto
  samples :
    - {x : [2, 3, 4], alpha : [3], mode : channel}

- op : swiglu
  doc : silu(x) * y (Shazeer, 2020). Without y, they are the two halves of the last axis of x.
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  kernel :
    func : swiglu
  optional : y
  backward : auto
  functional : swiglu
  samples :
    - {x : [2, 4], y : [2, 4]}

- op : affine_channel
  doc : x * scale + bias, with a number for each channel. The channels are last unless data_layout is "NCHW".
  args : (Tensor x, Tensor scale, Tensor bias, str data_layout = "AnyLayout")
  require : data_layout in {"NCHW", "NHWC", "AnyLayout"}
  output : Tensor(out)
  kernel :
    func : affine_channel
  backward : auto
  samples :
    - {x : [2, 3], scale : [3], bias : [3]}

# Ranges and patterns

- op : arange
  doc : The numbers from `start` in steps of `step`, stopping short of `end`.
  args : (Scalar start, Scalar end, Scalar step, DataType dtype = DataType::UNDEFINED, Place place = {})
  output : Tensor(out)
  infer_meta :
    func : ArangeInferMeta
    param : [start, end, step, dtype]
  kernel :
    func : arange
    param : [start, step]
    data_type : dtype
    backend : place
  traits : ForwardOnlyTrait

- op : linspace
  doc : A vector of `number` evenly spaced values from `start` to `stop`, both included.
  args : (Scalar start, Scalar stop, Scalar(int64_t) number, DataType dtype = DataType::FLOAT32, Place place = {})
  output : Tensor(out)
  infer_meta :
    func : LinspaceInferMeta
    param : [start, stop, number, dtype]
  kernel :
    func : linspace
    param : [start, stop]
    data_type : dtype
    backend : place
  traits : ForwardOnlyTrait

- op : eye
  doc : A matrix with ones on its diagonal and zeros elsewhere.
  args : (Scalar(int64_t) num_rows, Scalar(int64_t) num_columns, DataType dtype = DataType::FLOAT32, Place place = {})
  output : Tensor(out)
  infer_meta :
    func : EyeInferMeta
    param : [num_rows, num_columns, dtype]
  kernel :
    func : eye
    param : []
    data_type : dtype
    backend : place
  traits : ForwardOnlyTrait

- op : tril
  doc : x with zeros above a diagonal of its last two axes. Diagonal 0 is the main one, and 1 the next above it.
  args : (Tensor x, int64_t diagonal = 0)
  output : Tensor(out)
  infer_meta :
    func : TriangleInferMeta
    param : [x]
  kernel :
    func : tril
  inplace : (x -> out)
  adjoint : tril(out_grad, diagonal)
  method : tril

- op : triu
  doc : x with zeros below a diagonal of its last two axes. Diagonal 0 is the main one, and 1 the next above it.
  args : (Tensor x, int64_t diagonal = 0)
  output : Tensor(out)
  infer_meta :
    func : TriangleInferMeta
    param : [x]
  kernel :
    func : triu
  inplace : (x -> out)
  adjoint : triu(out_grad, diagonal)
  method : triu

- op : one_hot
  doc : For each label in x, a float32 row of `num_classes` zeros with a one at the label.
  args : (Tensor x, Scalar(int64_t) num_classes)
  output : Tensor(out)
  infer_meta :
    func : OneHotInferMeta
    param : [x, num_classes]
  kernel :
    func : one_hot
    param : [x]
  traits : ForwardOnlyTrait

- op : numel
  doc : The number of elements, as a 0-d int64 tensor.
  args : (Tensor x)
  output : Tensor(size)
  infer_meta :
    func : NumelInferMeta
  kernel :
    func : numel
  no_need_buffer : x
  traits : ForwardOnlyTrait
  method : numel

- op : assign_out
  doc : A copy of x, which the in-place form puts in `output`.
  args : (Tensor x, Tensor output)
  output : Tensor(out)
  infer_meta :
    func : UnchangedInferMeta
    param : [x]
  kernel :
    func : copy
    param : [x]
  inplace : (output -> out)
  backward : assign_out_grad
  no_gradient : output
  role : assign_
  amp : none

# Random numbers

- op : uniform
  doc : Uniform samples from [min, max). A seed of 0 draws from the global generator, and any other repeats itself.
  args : (IntArray shape, DataType dtype, Scalar min, Scalar max, int seed = 0, Place place = {})
  output : Tensor(out)
  infer_meta :
    func : CreateInferMeta
    param : [shape, dtype]
  kernel :
    func : uniform
    param : [min, max, seed]
    data_type : dtype
    backend : place
  traits : ForwardOnlyTrait, SideEffectTrait, RandomTrait

- op : gaussian
  doc : Normal samples. A seed of 0 draws from the global generator, and any other repeats itself.
  args : (IntArray shape, float mean, float std, int seed, DataType dtype, Place place = {})
  output : Tensor(out)
  infer_meta :
    func : CreateInferMeta
    param : [shape, dtype]
  kernel :
    func : gaussian
    param : [mean, std, seed]
    data_type : dtype
    backend : place
  traits : ForwardOnlyTrait, SideEffectTrait, RandomTrait

- op : truncated_gaussian_random
  doc : Normal samples that lie in [a, b]. A seed of 0 draws from the global generator.
  args : (IntArray shape, double mean, double std, int seed, double a, double b, DataType dtype, Place place = {})
  output : Tensor(out)
  infer_meta :
    func : TruncatedGaussianInferMeta
    param : [shape, mean, std, a, b, dtype]
  kernel :
    func : truncated_gaussian
    param : [mean, std, seed, a, b]
    data_type : dtype
    backend : place
  traits : ForwardOnlyTrait, SideEffectTrait, RandomTrait

- op : uniform_inplace
  doc : Uniform samples from [min, max), shaped like x.
  args : (Tensor x, Scalar min = 0.0, Scalar max = 1.0, int seed = 0)
  output : Tensor(out)
  infer_meta :
    func : UnchangedInferMeta
    param : [x]
  kernel :
    func : uniform
    param : [min, max, seed]
    data_type : x
  inplace : (x -> out)
  traits : ForwardOnlyTrait, SideEffectTrait, RandomTrait
  amp : none

- op : gaussian_inplace
  doc : Normal samples, shaped like x.
  args : (Tensor x, float mean = 0.0, float std = 1.0, int seed = 0)
  output : Tensor(out)
  infer_meta :
    func : UnchangedInferMeta
    param : [x]
  kernel :
    func : gaussian
    param : [mean, std, seed]
    data_type : x
  inplace : (x -> out)
  traits : ForwardOnlyTrait, SideEffectTrait, RandomTrait
  amp : none

- op : randint
  doc : Whole numbers from [low, high), all equally likely.
  args : (int64_t low, int64_t high, IntArray shape, DataType dtype = DataType::INT64, Place place = {})
  output : Tensor(out)
  infer_meta :
    func : RandintInferMeta
    param : [low, high, shape, dtype]
  kernel :
    func : randint
    param : [low, high]
    data_type : dtype
    backend : place
  traits : ForwardOnlyTrait, SideEffectTrait, RandomTrait

- op : randperm
  doc : The numbers from 0 to n - 1 in a random order.
  args : (int64_t n, DataType dtype = DataType::INT64, Place place = {})
  output : Tensor(out)
  infer_meta :
    func : RandpermInferMeta
    param : [n, dtype]
  kernel :
    func : randperm
    param : []
    data_type : dtype
    backend : place
  traits : ForwardOnlyTrait, SideEffectTrait, RandomTrait

- op : bernoulli
  doc : Zeros and ones, each a one with the probability that x gives for it.
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : UnchangedInferMeta
  kernel :
    func : bernoulli
  traits : ForwardOnlyTrait, SideEffectTrait, RandomTrait

- op : multinomial
  doc : Indices into the last axis of x, drawn in proportion to the weights there.
  args : (Tensor x, int64_t num_samples = 1, bool replacement = false)
  output : Tensor(out)
  infer_meta :
    func : MultinomialInferMeta
    param : [x, num_samples, replacement]
  kernel :
    func : multinomial
    param : [x, replacement]
  traits : ForwardOnlyTrait, SideEffectTrait, RandomTrait
  method : multinomial

- op : dropout
  doc : >-
    Zero each element with probability p. The mask varies only along `axis`, if that is given. It is drawn from
    `seed_tensor`, or else from `seed` if fix_seed is set, or else from the global generator.
  args : (Tensor x, Tensor seed_tensor, Scalar p = 0.5, bool is_test = false, str mode = "upscale_in_train",
    int seed = 0, bool fix_seed = false, int[] axis = {})
  output : Tensor(out), Tensor(mask)
  infer_meta :
    func : DropoutInferMeta
    param : [x, seed_tensor, p, mode, axis]
  kernel :
    func : dropout
    param : [x, seed_tensor, p, is_test, mode, seed, fix_seed]
    data_type : x
  optional : seed_tensor
  intermediate : mask
  backward : dropout_grad
  traits : SideEffectTrait, RandomTrait

# Reductions

- op : sum
  doc : The sum over `axis`, or over every axis if it is empty. Bools and integers give int64 unless dtype is set.
  args : (Tensor x, IntArray axis = {}, DataType dtype = DataType::UNDEFINED, bool keepdim = false)
  output : Tensor(out)
  infer_meta :
    func : SumInferMeta
    param : [x, axis, dtype, keepdim]
  kernel :
    func : sum_axes
    param : [x, axis]
    data_type : x
  backward : sum_grad
  amp : black

- op : mean
  doc : The mean over `axis`, or over every axis if it is empty.
  args : (Tensor x, IntArray axis = {}, bool keepdim = false)
  output : Tensor(out)
  infer_meta :
    func : ReduceInferMeta
    param : [x, axis, keepdim]
  kernel :
    func : mean_axes
    param : [x, axis]
  backward : mean_grad
  amp : black

- op : reduce_as
  doc : Sum x down to the shape of `target`, which must broadcast to x's.
  args : (Tensor x, Tensor target)
  output : Tensor(out)
  infer_meta :
    func : ReduceAsInferMeta
    param : [x, target]
  kernel :
    func : reduce_as
    param : [x]
    data_type : x
  no_need_buffer : target
  backward : reduce_as_grad
  method : reduce_as
  role : reduce_as
  traits : IdentityTrait

- op : spread
  doc : Repeat x over the axes that a reduction of `like` over `axis` took away, dividing by their size for a mean.
  args : (Tensor x, Tensor like, IntArray axis, bool keepdim, bool mean)
  output : Tensor(out)
  infer_meta :
    func : SpreadInferMeta
    param : [x, like, axis, keepdim]
  kernel :
    func : spread_axes
    param : [x, axis, mean]
    data_type : x
  no_need_buffer : like
  backward : spread_grad

- op : max
  doc : The largest element over `axis`, or over every axis if it is empty. Ties share the gradient.
  args : (Tensor x, IntArray axis = {}, bool keepdim = false)
  output : Tensor(out)
  infer_meta :
    func : ExtremeInferMeta
    param : [x, axis, keepdim]
  kernel :
    func : max_axes
    param : [x, axis]
  backward : max_grad
  method : amax(x, axis = None, keepdim, name)

- op : min
  doc : The smallest element over `axis`, or over every axis if it is empty. Ties share the gradient.
  args : (Tensor x, IntArray axis = {}, bool keepdim = false)
  output : Tensor(out)
  infer_meta :
    func : ExtremeInferMeta
    param : [x, axis, keepdim]
  kernel :
    func : min_axes
    param : [x, axis]
  backward : min_grad
  method : amin(x, axis = None, keepdim, name)

- op : share_among_ties
  doc : Divide `amount` among the elements of x that equal `extreme`, which is x's max or min over `axis`.
  args : (Tensor x, Tensor extreme, Tensor amount, IntArray axis, bool keepdim)
  output : Tensor(out)
  infer_meta :
    func : ShareAmongTiesInferMeta
    param : [x, extreme, amount, axis, keepdim]
  kernel :
    func : share_among_ties
    param : [x, extreme, amount, axis]
  backward : share_among_ties_grad
  no_gradient : x, extreme

- op : any
  doc : Whether some element over `axis`, or over every axis if it is empty, is not zero.
  args : (Tensor x, IntArray axis = {}, bool keepdim = false)
  output : Tensor(out)
  infer_meta :
    func : TruthInferMeta
    param : [x, axis, keepdim]
  kernel :
    func : any_axes
    param : [x, axis]
  traits : ForwardOnlyTrait
  method : any(x, axis = None, keepdim, name)

- op : all
  doc : Whether no element over `axis`, or over every axis if it is empty, is zero.
  args : (Tensor x, IntArray axis = {}, bool keepdim = false)
  output : Tensor(out)
  infer_meta :
    func : TruthInferMeta
    param : [x, axis, keepdim]
  kernel :
    func : all_axes
    param : [x, axis]
  traits : ForwardOnlyTrait
  method : all(x, axis = None, keepdim, name)

# Softmax

- op : softmax
  doc : exp(x), scaled to add up to 1 along `axis`.
  args : (Tensor x, int axis = -1)
  output : Tensor(out)
  infer_meta :
    func : SoftmaxInferMeta
  kernel :
    func : softmax
  backward : softmax_grad
  amp : black

- op : log_softmax
  doc : The logarithm of softmax, which stays finite where softmax itself is too small for the dtype.
  args : (Tensor x, int axis = -1)
  output : Tensor(out)
  infer_meta :
    func : SoftmaxInferMeta
  kernel :
    func : log_softmax
  backward : log_softmax_grad
  amp : black

- op : logsumexp
  doc : log(sum(exp(x))) over `axis`, or over every axis if it is empty, without overflow.
  args : (Tensor x, IntArray axis = {}, bool keepdim = false)
  output : Tensor(out)
  infer_meta :
    func : ReduceInferMeta
    param : [x, axis, keepdim]
  kernel :
    func : logsumexp
    param : [x, axis]
  backward : logsumexp_grad
  amp : black
  method : logsumexp(x, axis = None, keepdim, name)

# Products, running sums, variances and norms

- op : prod
  doc : The product over `axis`, or over every axis if it is empty.
  args : (Tensor x, IntArray axis = {}, bool keepdim = false)
  output : Tensor(out)
  infer_meta :
    func : ReduceInferMeta
    param : [x, axis, keepdim]
  kernel :
    func : prod
    param : [x, axis]
  backward : prod_grad
  amp : black

- op : prod_of_others
  doc : For each element, the product of all the others over `axis`.
  args : (Tensor x, IntArray axis = {})
  output : Tensor(out)
  infer_meta :
    func : ProdOfOthersInferMeta
  kernel :
    func : prod_of_others
  backward : prod_of_others_grad

- op : cumsum
  doc : >
    Running sums along `axis`, of the flattened x if `flatten` is set. `exclusive` leaves each element out of its own
    sum, and `reverse` starts from the end. Bools and integers give int64.
  args : (Tensor x, int axis = -1, bool flatten = false, bool exclusive = false, bool reverse = false)
  output : Tensor(out)
  infer_meta :
    func : CumsumInferMeta
    param : [x, axis, flatten]
  kernel :
    func : cumsum
    param : [x, axis, exclusive, reverse]
  backward : cumsum_grad
  amp : black

- op : var
  doc : The sum of squared deviations from the mean over `axis`, divided by their number less `correction`.
  args : (Tensor x, IntArray axis = {}, bool keepdim = false, double correction = 1)
  output : Tensor(out)
  infer_meta :
    func : ReduceInferMeta
    param : [x, axis, keepdim]
  kernel :
    func : var
    param : [x, axis, correction]
  backward : var_grad
  amp : black

- op : std
  doc : The square root of `var`. Where the elements are equal, its gradient is zero.
  args : (Tensor x, IntArray axis = {}, bool keepdim = false, double correction = 1)
  output : Tensor(out)
  infer_meta :
    func : ReduceInferMeta
    param : [x, axis, keepdim]
  kernel :
    func : std
    param : [x, axis, correction]
  backward : std_grad

- op : p_norm
  doc : >
    The vector norm of order `porder` over `axis`, or over every axis if it is empty. Order 0 counts the elements that
    are not zero, and the infinities give the largest and the smallest magnitude.
  args : (Tensor x, double porder = 2, IntArray axis = {-1}, bool keepdim = false)
  output : Tensor(out)
  infer_meta :
    func : PNormInferMeta
    param : [x, porder, axis, keepdim]
  kernel :
    func : p_norm
    param : [x, porder, axis]
  backward : p_norm_grad
  amp : black

- op : amax
  doc : Another name for `max`.
  args : (Tensor x, int64_t[] axis = {}, bool keepdim = false)
  output : Tensor(out)
  invoke : max(x, axis, keepdim)

- op : amin
  doc : Another name for `min`.
  args : (Tensor x, int64_t[] axis = {}, bool keepdim = false)
  output : Tensor(out)
  invoke : min(x, axis, keepdim)

- op : mean_all
  doc : The mean of all elements.
  args : (Tensor x)
  output : Tensor(out)
  invoke : mean(x)

- op : cumprod
  doc : Running products along `dim`. `exclusive` and `reverse` are as in `cumsum`.
  args : (Tensor x, int dim, bool exclusive = false, bool reverse = false)
  output : Tensor(out)
  kernel :
    func : cumprod
  inplace : (x -> out)
  backward : auto
  amp : black

- op : logcumsumexp
  doc : log(cumsum(exp(x))) without overflow, with the options of `cumsum`.
  args : (Tensor x, int axis = -1, bool flatten = false, bool exclusive = false, bool reverse = false)
  output : Tensor(out)
  kernel :
    func : logcumsumexp
  backward : auto
  amp : black

- op : cummax
  doc : The largest element so far along `axis`, and its position. Of equal ones the last counts, and NaN wins.
  args : (Tensor x, int axis = -1, DataType dtype = DataType::INT64)
  output : Tensor(out), Tensor(indices)
  kernel :
    func : cummax
    data_type : x
  backward : cummax_grad

- op : cummin
  doc : The smallest element so far along `axis`, and its position. Of equal ones the last counts, and NaN wins.
  args : (Tensor x, int axis = -1, DataType dtype = DataType::INT64)
  output : Tensor(out), Tensor(indices)
  kernel :
    func : cummin
    data_type : x
  backward : cummin_grad

- op : l1_norm
  doc : The sum of the magnitudes of all elements.
  args : (Tensor x)
  output : Tensor(out)
  invoke : p_norm(x, 1.0, {}, false)

- op : squared_l2_norm
  doc : The sum of the squares of all elements, in a tensor of shape [1].
  args : (Tensor x)
  output : Tensor(out)
  kernel :
    func : squared_l2_norm
  backward : auto
  amp : black

- op : frobenius_norm
  doc : The root of the sum of squares over `axis`, or over every axis with `reduce_all`.
  args : (Tensor x, IntArray axis, bool keep_dim, bool reduce_all)
  output : Tensor(out)
  composite : frobenius_norm(x, axis, keep_dim, reduce_all)
  amp : black

- op : dist
  doc : The norm of order p of x - y, with broadcasting.
  args : (Tensor x, Tensor y, float p = 2.0)
  output : Tensor(out)
  composite : dist(x, y, p)
  method : dist
  amp : black

- op : renorm
  doc : x with each slice along `axis` scaled down, if need be, to a p-norm of max_norm.
  args : (Tensor x, float p, int axis, float max_norm)
  require : 0 < p <= FLT_MAX, max_norm >= 0
  output : Tensor(out)
  kernel :
    func : renorm
  inplace : (x -> out)
  backward : auto
  method : renorm(x, p, axis, max_norm)
  amp : black
  samples :
    - {x : [3, 4], p : 2, axis : 0, max_norm : 1}

- op : clip_by_norm
  doc : x scaled down, if need be, to a Euclidean norm of max_norm.
  args : (Tensor x, float max_norm)
  require : max_norm > 0
  output : Tensor(out)
  kernel :
    func : clip_by_norm
  backward : auto
  amp : black
  samples :
    - {x : [3, 4], max_norm : 1}

# Normalisation

- op : layer_norm
  doc : >
    Standardise x over the axes from `begin_norm_axis` on, multiply by `scale` and add `bias`. Those two have the shape
    of these axes, or are flat, and may be of any float dtype.
  args : (Tensor x, Tensor scale, Tensor bias, float epsilon = 1e-5, int begin_norm_axis = 1)
  output : Tensor(out), Tensor(mean), Tensor(inverse_std)
  infer_meta :
    func : LayerNormInferMeta
    param : [x, scale, bias, epsilon, begin_norm_axis]
  kernel :
    func : layer_norm
    param : [x, scale, bias, epsilon]
    data_type : x
  optional : scale, bias
  intermediate : mean, inverse_std
  backward : layer_norm_grad
  amp : black
  amp_keep : scale, bias

- op : rms_norm
  doc : Divide x by its root mean square over the axes from `begin_norm_axis` on, and multiply by `scale`.
  args : (Tensor x, Tensor scale, float epsilon = 1e-5, int begin_norm_axis = 1)
  output : Tensor(out), Tensor(inverse_rms)
  infer_meta :
    func : RmsNormInferMeta
    param : [x, scale, epsilon, begin_norm_axis]
  kernel :
    func : rms_norm
    param : [x, scale, epsilon]
    data_type : x
  optional : scale
  intermediate : inverse_rms
  backward : rms_norm_grad
  amp : black
  amp_keep : scale

- op : batch_norm
  doc : >
    Standardise each channel of x, multiply by `scale` and add `bias`. It uses `mean` and `variance` if `is_test` is
    set, and otherwise the batch's own, with the biased variance. It also returns those that it used.
  args : (Tensor x, Tensor mean, Tensor variance, Tensor scale, Tensor bias, bool is_test = false,
    float epsilon = 1e-5, str data_format = "NCHW")
  output : Tensor(out), Tensor(saved_mean), Tensor(saved_variance)
  infer_meta :
    func : BatchNormInferMeta
    param : [x, mean, variance, scale, bias, epsilon, data_format]
  kernel :
    func : batch_norm
    data_type : x
  optional : scale, bias
  backward : batch_norm_grad
  amp_keep : mean, variance, scale, bias
  traits : BatchNormTrait, DataFormatTrait

- op : update_running_stats_
  doc : Keep `momentum` of each running statistic and take the rest from the batch's. With `is_test` it does nothing.
  args : (Tensor mean, Tensor variance, Tensor batch_mean, Tensor batch_variance, float momentum = 0.9,
    bool is_test = false)
  output : Tensor(mean_out), Tensor(variance_out)
  infer_meta :
    func : RunningStatsInferMeta
    param : [mean, variance, batch_mean, batch_variance]
  kernel :
    func : update_running_stats
    param : [batch_mean, batch_variance, momentum, is_test]
    data_type : mean
  inplace : (mean -> mean_out), (variance -> variance_out)
  traits : ForwardOnlyTrait

# Views

- op : reshape
  doc : x in another shape, sharing memory where strides allow. One size may be -1, and 0 copies x's size there.
  args : (Tensor x, IntArray shape)
  output : Tensor(out)
  infer_meta :
    func : ReshapeInferMeta
    param : [x, shape]
  kernel :
    func : reshape
    param : [x]
  view : (x -> out)
  inplace : (x -> out)
  adjoint : reshape_as(out_grad, x)
  method : reshape
  traits : IdentityTrait

- op : reshape_as
  doc : x in the shape of `like`, which a program may know only when it runs.
  args : (Tensor x, Tensor like)
  output : Tensor(out)
  infer_meta :
    func : ReshapeAsInferMeta
    param : [x, like]
  kernel :
    func : reshape
    param : [x]
    data_type : x
  view : (x -> out)
  no_need_buffer : like
  adjoint : reshape_as(out_grad, x)
  traits : IdentityTrait

- op : require
  doc : A view of x, or a ValueError with `message` if one of `conditions` is 0. A program checks its free sizes by it.
  args : (Tensor x, IntArray conditions, str message)
  output : Tensor(out)
  infer_meta :
    func : RequireInferMeta
    param : [x, conditions, message]
  kernel :
    func : reshape
    param : [x]
  view : (x -> out)
  adjoint : reshape_as(out_grad, x)

- op : transpose
  doc : A view of x whose axis i is x's axis perm[i].
  args : (Tensor x, int[] perm)
  output : Tensor(out)
  infer_meta :
    func : TransposeInferMeta
  kernel :
    func : transpose
  view : (x -> out)
  inplace : (x -> out)
  backward : transpose_grad
  method : transpose
  role : transpose

- op : unsqueeze
  doc : A view of x with an axis of size 1 inserted at each `axis` in turn.
  args : (Tensor x, IntArray axis)
  output : Tensor(out)
  infer_meta :
    func : UnsqueezeInferMeta
    param : [x, axis]
  kernel :
    func : reshape
    param : [x]
  view : (x -> out)
  inplace : (x -> out)
  adjoint : reshape_as(out_grad, x)
  method : unsqueeze
  role : unsqueeze

- op : squeeze
  doc : A view of x without those of `axis` that have size 1, or without every axis of size 1 if none is named.
  args : (Tensor x, IntArray axis = {})
  output : Tensor(out)
  infer_meta :
    func : SqueezeInferMeta
    param : [x, axis]
  kernel :
    func : reshape
    param : [x]
  view : (x -> out)
  inplace : (x -> out)
  adjoint : reshape_as(out_grad, x)
  method : squeeze

- op : flatten
  doc : x with the axes from start_axis to stop_axis merged into one, sharing memory where strides allow.
  args : (Tensor x, int start_axis = 0, int stop_axis = -1)
  output : Tensor(out)
  infer_meta :
    func : FlattenInferMeta
    param : [x, start_axis, stop_axis]
  kernel :
    func : reshape
    param : [x]
  view : (x -> out)
  inplace : (x -> out)
  adjoint : reshape_as(out_grad, x)
  method : flatten

- op : expand
  doc : A view of x broadcast to `shape`, in which -1 keeps x's size.
  args : (Tensor x, IntArray shape)
  output : Tensor(out)
  infer_meta :
    func : ExpandInferMeta
    param : [x, shape]
  kernel :
    func : expand
    param : [x]
  view : (x -> out)
  adjoint : reduce_as(out_grad, x)

- op : expand_as
  doc : A view of x broadcast to the shape of y.
  args : (Tensor x, Tensor y, int[] target_shape = {})
  output : Tensor(out)
  infer_meta :
    func : ExpandAsInferMeta
    param : [x, y, target_shape]
  kernel :
    func : expand
    param : [x]
    data_type : x
  optional : y
  view : (x -> out)
  no_need_buffer : y
  adjoint : reduce_as(out_grad, x)
  traits : IdentityTrait
  role : view_as

# Basic indexing

- op : subscript
  doc : The view that integers, slices, None and Ellipsis select. opsmith/kernels/shape/slicing.py explains the pattern.
  args : (Tensor x, str pattern, IntArray numbers)
  output : Tensor(out)
  infer_meta :
    func : SubscriptInferMeta
  kernel :
    func : subscript
  view : (x -> out)
  backward : subscript_grad

- op : subscript_put
  doc : A copy of x with `value`, of the same shape, in place of the part that `subscript` selects.
  args : (Tensor x, Tensor value, str pattern, IntArray numbers)
  output : Tensor(out)
  infer_meta :
    func : SubscriptPutInferMeta
  kernel :
    func : subscript_put
  backward : subscript_put_grad
  amp : none

- op : overwrite
  doc : The elements of `value` in place of x's. In place and on a view, this is assignment.
  args : (Tensor x, Tensor value)
  output : Tensor(out)
  kernel :
    func : overwrite
  inplace : (x -> out)
  backward : overwrite_grad
  amp : none

- op : masked_fill
  doc : x with `value` wherever mask is set. All three broadcast.
  args : (Tensor x, Tensor mask, Tensor value)
  output : Tensor(out)
  kernel :
    func : masked_fill
  inplace : (x -> out)
  backward : auto

# Joining

- op : concat
  doc : Tensors joined along an axis that they have.
  args : (Tensor[] x, int axis = 0)
  output : Tensor(out)
  infer_meta :
    func : ConcatInferMeta
  kernel :
    func : concat
  adjoint : split_as(out_grad, x, axis)
  role : concat

- op : split
  doc : Views of consecutive parts of x along `axis`, of the sizes `sections`. A size of -1 takes what is left.
  args : (Tensor x, IntArray sections, int axis = 0)
  output : Tensor[](out){sections.size()}
  infer_meta :
    func : SplitInferMeta
    param : [x, sections, axis]
  kernel :
    func : split
    param : [x, axis]
  view : (x -> out)
  adjoint : concat(out_grad, axis)

- op : split_with_num
  doc : Views of `num` equal parts of x along `axis`.
  args : (Tensor x, int num, int axis = 0)
  output : Tensor[](out){num}
  infer_meta :
    func : SplitWithNumInferMeta
    param : [x, num, axis]
  kernel :
    func : split
    param : [x, axis]
  view : (x -> out)
  adjoint : concat(out_grad, axis)

- op : split_as
  doc : Views of consecutive parts of x along `axis`, shaped like the tensors of `like`.
  args : (Tensor x, Tensor[] like, int axis = 0)
  output : Tensor[](out){like.size()}
  infer_meta :
    func : SplitAsInferMeta
    param : [x, like, axis]
  kernel :
    func : split
    param : [x, axis]
    data_type : x
  view : (x -> out)
  no_need_buffer : like
  adjoint : concat(out_grad, axis)
  samples :
    - {x : [5, 3], like : [[2, 3], [3, 3]]}

- op : stack
  doc : Tensors of one shape, joined along a new axis.
  args : (Tensor[] x, int axis = 0)
  output : Tensor(out)
  infer_meta :
    func : StackInferMeta
  kernel :
    func : stack
  adjoint : unbind(out_grad, axis)
  function : stack

- op : unbind
  doc : Views of each slice of `input` along `axis`, without that axis.
  args : (Tensor input, int axis = 0)
  output : Tensor[](out){input.dims()[axis]}
  infer_meta :
    func : UnbindInferMeta
  kernel :
    func : unbind
  view : (input -> out)
  adjoint : stack(out_grad, axis)
  method : unbind

# Rearranging

- op : flip
  doc : A copy of x in reverse order along each `axis`.
  args : (Tensor x, int[] axis)
  output : Tensor(out)
  infer_meta :
    func : FlipInferMeta
  kernel :
    func : flip
  adjoint : flip(out_grad, axis)
  method : flip

- op : roll
  doc : x shifted along each `axis`, or as if flattened if there is none. What leaves one end enters at the other.
  args : (Tensor x, IntArray shifts, IntArray axis = {})
  output : Tensor(out)
  infer_meta :
    func : RollInferMeta
  kernel :
    func : roll
  backward : roll_grad
  method : roll

- op : tile
  doc : x repeated along each axis. The shorter of its shape and repeat_times gains leading ones.
  args : (Tensor x, IntArray repeat_times)
  output : Tensor(out)
  infer_meta :
    func : TileInferMeta
  kernel :
    func : tile
  backward : tile_grad
  method : tile

- op : pad
  doc : x widened by paddings, which has a width before and after each axis in turn. A negative width crops.
  args : (Tensor x, IntArray paddings, Scalar pad_value = 0.0, str mode = "constant")
  output : Tensor(out)
  infer_meta :
    func : PadInferMeta
    param : [x, paddings, mode]
  kernel :
    func : pad
  backward : pad_grad

- op : pixel_shuffle
  doc : Images whose sides are longer by a factor, each square of pixels made from a run of channels (Shi et al., 2016).
  args : (Tensor x, int upscale_factor = 1, str data_format = "NCHW")
  require : upscale_factor > 0, data_format in {"NCHW", "NHWC"}
  output : Tensor(out)
  kernel :
    func : pixel_shuffle
  adjoint : pixel_unshuffle(out_grad, upscale_factor, data_format)
  functional : pixel_shuffle
  layer : PixelShuffle
  samples :
    - {x : [2, 8, 2, 3], upscale_factor : 2}

- op : pixel_unshuffle
  doc : The inverse of `pixel_shuffle`, which moves each square of pixels into a run of channels.
  args : (Tensor x, int downscale_factor = 1, str data_format = "NCHW")
  require : downscale_factor > 0, data_format in {"NCHW", "NHWC"}
  output : Tensor(out)
  kernel :
    func : pixel_unshuffle
  adjoint : pixel_shuffle(out_grad, downscale_factor, data_format)
  functional : pixel_unshuffle
  layer : PixelUnshuffle
  samples :
    - {x : [2, 2, 4, 6], downscale_factor : 2}

- op : channel_shuffle
  doc : Images whose channels are taken from each of `groups` runs in turn (Zhang et al., 2018).
  args : (Tensor x, int groups, str data_format = "NCHW")
  require : groups > 0, data_format in {"NCHW", "NHWC"}
  output : Tensor(out)
  kernel :
    func : channel_shuffle
  backward : auto
  functional : channel_shuffle
  layer : ChannelShuffle
  samples :
    - {x : [2, 6, 2, 3], groups : 2}

- op : shuffle_channel
  doc : The same as `channel_shuffle`, for NCHW images.
  args : (Tensor x, int group = 1)
  output : Tensor(out)
  invoke : channel_shuffle(x, group)

- op : temporal_shift
  doc : >
    In each clip of seg_num frames, a share of the channels comes from the frame before, and the next such share from
    the frame after (Lin et al., 2019).
  args : (Tensor x, int seg_num, float shift_ratio = 0.25, str data_format = "NCHW")
  require : seg_num > 0, 0 <= shift_ratio <= 0.5, data_format in {"NCHW", "NHWC"}
  output : Tensor(out)
  kernel :
    func : temporal_shift
  backward : auto
  functional : temporal_shift(x, seg_num, shift_ratio, name, data_format)
  samples :
    - {x : [6, 4, 2, 2], seg_num : 3}

# Reading by index

- op : index_get
  doc : The elements that integer tensors and masks select together, on consecutive axes of x from `axis` on.
  args : (Tensor x, Tensor[] indices, int axis = 0)
  output : Tensor(out)
  infer_meta :
    func : IndexGetInferMeta
  kernel :
    func : index_get
  backward : index_get_grad

- op : gather
  doc : The slices of x along `axis` that index names. A 0-d index takes that axis away.
  args : (Tensor x, Tensor index, int axis = 0)
  output : Tensor(out)
  infer_meta :
    func : GatherInferMeta
  kernel :
    func : gather
  backward : gather_grad

- op : index_select
  doc : The slices of x along `axis` that the vector `index` names.
  args : (Tensor x, Tensor index, int axis = 0)
  output : Tensor(out)
  infer_meta :
    func : GatherInferMeta
  kernel :
    func : gather
  backward : index_select_grad
  method : index_select

- op : gather_nd
  doc : The elements or slices of x at the coordinates that lie along the last axis of index.
  args : (Tensor x, Tensor index)
  output : Tensor(out)
  infer_meta :
    func : GatherNdInferMeta
  kernel :
    func : gather_nd
  backward : gather_nd_grad
  method : gather_nd

- op : take_along_axis
  doc : From each line of arr along `axis`, the elements that the matching line of indices names.
  args : (Tensor arr, Tensor indices, int axis)
  output : Tensor(out)
  infer_meta :
    func : TakeAlongAxisInferMeta
  kernel :
    func : take_along_axis
  backward : take_along_axis_grad

- op : embedding
  doc : The row of weight for each id in x, and zeros for the id padding_idx, unless that is -1.
  args : (Tensor x, Tensor weight, int64_t padding_idx = -1)
  output : Tensor(out)
  infer_meta :
    func : EmbeddingInferMeta
  kernel :
    func : embedding
    data_type : weight
  backward : embedding_grad

- op : masked_select
  doc : A vector of the elements of x where mask is set. The two broadcast.
  args : (Tensor x, Tensor mask)
  output : Tensor(out)
  infer_meta :
    func : MaskedSelectInferMeta
  kernel :
    func : masked_select
  backward : masked_select_grad
  method : masked_select

- op : nonzero
  doc : A matrix with a row of coordinates for each element that is not zero.
  args : (Tensor condition)
  output : Tensor(out)
  infer_meta :
    func : NonzeroInferMeta
  kernel :
    func : nonzero
  traits : ForwardOnlyTrait

- op : index_sample
  doc : From each row of the matrix x, the elements that the same row of index names.
  args : (Tensor x, Tensor index)
  output : Tensor(out)
  kernel :
    func : index_sample
    data_type : x
  backward : auto
  method : index_sample(x, index)
  samples :
    - {x : [2, 3], index : {shape : [2, 2], dtype : int64, values : [0, 2, 1, 1]}}

- op : multiplex
  doc : Each row from the input that the same row of index, which is a column, names.
  args : (Tensor[] inputs, Tensor index)
  output : Tensor(out)
  kernel :
    func : multiplex
    data_type : inputs
  backward : auto
  function : multiplex
  samples :
    - {inputs : [[2, 3], [2, 3]], index : {shape : [2, 1], dtype : int64, values : [1, 0]}}

# Writing by index

- op : index_put
  doc : x with `value` written, or added, where index_get reads. Of repeated writes the last wins.
  args : (Tensor x, Tensor[] indices, Tensor value, bool accumulate = false, int axis = 0)
  output : Tensor(out)
  infer_meta :
    func : IndexPutInferMeta
    param : [x, indices, value, axis]
  kernel :
    func : index_put
  inplace : (x -> out)
  backward : index_put_grad
  traits : InPlaceKernelTrait
  samples :
    - {x : [3, 5], indices : [{shape : [2], dtype : int64, values : [2, 0]}], value : [2, 5]}
    - {x : [3, 5], indices : [{shape : [3], dtype : int64, values : [1, 0, 1]}], value : [5], accumulate : true}
    - {x : [3, 5], indices : [{shape : [3], dtype : bool, values : [1, 0, 1]}], value : [5]}

- op : scatter
  doc : x with each row that index names replaced by its last update, or else by the sum of its updates.
  args : (Tensor x, Tensor index, Tensor updates, bool overwrite = true)
  output : Tensor(out)
  infer_meta :
    func : ScatterInferMeta
    param : [x, index, updates]
  kernel :
    func : scatter
  inplace : (x -> out)
  backward : scatter_grad
  traits : InPlaceKernelTrait
  method : scatter

- op : put_along_axis
  doc : arr with `values` written ("assign") or added ("add") where take_along_axis reads.
  args : (Tensor arr, Tensor indices, Tensor values, int axis, str reduce = "assign", bool include_self = true)
  output : Tensor(out)
  infer_meta :
    func : PutAlongAxisInferMeta
    param : [arr, indices, values, axis, reduce]
  kernel :
    func : put_along_axis
  inplace : (arr -> out)
  backward : put_along_axis_grad
  traits : InPlaceKernelTrait

- op : index_add
  doc : x with add_value added to the slices along `axis` that the vector `index` names.
  args : (Tensor x, Tensor index, Tensor add_value, int axis = 0)
  output : Tensor(out)
  kernel :
    func : index_add
    data_type : x
  inplace : (x -> out)
  backward : auto
  samples :
    - {x : [3, 2], index : {shape : [2], dtype : int64, values : [2, 2]}, add_value : [2, 2]}

- op : scatter_nd_add
  doc : x with `updates` added where gather_nd reads.
  args : (Tensor x, Tensor index, Tensor updates)
  output : Tensor(out)
  kernel :
    func : scatter_nd_add
    data_type : x
  backward : auto
  method : scatter_nd_add
  samples :
    - {x : [3, 2], index : {shape : [2, 1], dtype : int64, values : [2, 2]}, updates : [2, 2]}

# Ranking

- op : argmax
  doc : The position of the first largest element, or of the first NaN, along `axis` or in the flattened tensor.
  args : (Tensor x, int64_t axis, bool keepdims = false, bool flatten = false, DataType dtype = DataType::INT64)
  output : Tensor(out)
  infer_meta :
    func : ArgExtremeInferMeta
    param : [x, axis, keepdims, flatten, dtype]
  kernel :
    func : argmax
    param : [x, axis, flatten]
    data_type : x
  traits : ForwardOnlyTrait

- op : argmin
  doc : The position of the first smallest element, or of the first NaN, along `axis` or in the flattened tensor.
  args : (Tensor x, int64_t axis, bool keepdims = false, bool flatten = false, DataType dtype = DataType::INT64)
  output : Tensor(out)
  infer_meta :
    func : ArgExtremeInferMeta
    param : [x, axis, keepdims, flatten, dtype]
  kernel :
    func : argmin
    param : [x, axis, flatten]
    data_type : x
  traits : ForwardOnlyTrait

- op : argsort
  doc : x sorted along `axis`, and where each element came from. The sort is always stable, and NaN is largest.
  args : (Tensor x, int axis = -1, bool descending = false, bool stable = false)
  output : Tensor(out), Tensor(indices)
  infer_meta :
    func : ArgsortInferMeta
    param : [x, axis]
  kernel :
    func : rank
    param : [x, axis, descending]
  backward : argsort_grad

- op : topk
  doc : The k largest or smallest elements along `axis`, always in order, and their positions.
  args : (Tensor x, Scalar(int) k = 1, int axis = -1, bool largest = true, bool sorted = true)
  output : Tensor(out), Tensor(indices)
  infer_meta :
    func : TopkInferMeta
    param : [x, k, axis]
  kernel :
    func : rank
    param : [x, axis, largest]
  backward : topk_grad

- op : kthvalue
  doc : The kth smallest element along `axis`, counting from 1, and its position. The sort is stable.
  args : (Tensor x, int k = 1, int axis = -1, bool keepdim = false)
  require : k > 0
  output : Tensor(out), Tensor(indices)
  kernel :
    func : kthvalue
  backward : kthvalue_grad

# Losses

- op : cross_entropy
  doc : >
    Softmax cross entropy over the last axis against class numbers, with its reduction ("mean", "sum" or "none").
    The mean is over the weights of the labels that are not ignore_index, and is 0 if there are none.
  args : (Tensor logits, Tensor label, Tensor weight, int64_t ignore_index = -100, str reduction = "mean")
  output : Tensor(loss), Tensor(normalizer)
  infer_meta :
    func : CrossEntropyInferMeta
    param : [logits, label, weight, reduction]
  kernel :
    func : cross_entropy
    data_type : logits
  optional : weight
  intermediate : normalizer
  backward : cross_entropy_grad
  amp : black

- op : nll_loss
  doc : >
    Minus the element that each label picks along axis, times its class's weight, with its reduction.
    The mean is over the weights of the labels that are not ignore_index.
  args : (Tensor input, Tensor label, Tensor weight, int64_t ignore_index = -100, str reduction = "mean", int axis = 1)
  output : Tensor(out)
  infer_meta :
    func : NllLossInferMeta
    param : [input, label, weight, reduction, axis]
  kernel :
    func : nll_loss
    data_type : input
  optional : weight
  backward : nll_loss_grad
  amp : black

- op : cross_entropy_terms
  doc : -label * log(input), or -label * input with log_input. A class with no chance and a label of 0 gives 0.
  args : (Tensor input, Tensor label, bool log_input = true)
  output : Tensor(out)
  kernel :
    func : cross_entropy_terms
  promote : input, label
  backward : auto
  amp : black

- op : kl_terms
  doc : label * (log(label) - input), and 0 where label is not positive. With log_target, label is a logarithm.
  args : (Tensor input, Tensor label, bool log_target = false)
  output : Tensor(out)
  infer_meta :
    func : PairedLossInferMeta
    param : [input, label]
  kernel :
    func : kl_terms
  promote : input, label
  backward : auto
  amp : black

- op : squared_error
  doc : (input - label) squared, with broadcasting.
  args : (Tensor input, Tensor label)
  output : Tensor(out)
  kernel :
    func : squared_error
  promote : input, label
  backward : auto
  amp : black
  functional : square_error_cost(input, label)

- op : huber_loss
  doc : Half the squared difference up to a difference of delta, and a straight line beyond.
  args : (Tensor input, Tensor label, float delta = 1.0f)
  output : Tensor(out)
  infer_meta :
    func : PairedLossInferMeta
    param : [input, label]
  kernel :
    func : huber_loss
  promote : input, label
  backward : auto
  amp : black

- op : bce_loss
  doc : Binary cross entropy of probabilities. Each logarithm is kept above -100, so that the loss is finite.
  args : (Tensor input, Tensor label)
  output : Tensor(out)
  infer_meta :
    func : PairedLossInferMeta
  kernel :
    func : bce_loss
  promote : input, label
  backward : bce_loss_grad
  amp : black

- op : bce_with_logits
  doc : Binary cross entropy of sigmoid(logit). pos_weight multiplies the term of the positive class.
  args : (Tensor logit, Tensor label, Tensor pos_weight)
  output : Tensor(out)
  infer_meta :
    func : BceWithLogitsInferMeta
  kernel :
    func : bce_with_logits
  optional : pos_weight
  promote : logit, label, pos_weight
  backward : auto
  amp : black

- op : log_loss
  doc : -label * log(input + epsilon) - (1 - label) * log(1 - input + epsilon).
  args : (Tensor input, Tensor label, float epsilon)
  output : Tensor(out)
  infer_meta :
    func : PairedLossInferMeta
    param : [input, label]
  kernel :
    func : log_loss
  promote : input, label
  backward : auto
  functional : log_loss(input, label, epsilon = 1e-4, name)
  amp : black
  samples :
    - {input : {shape : [2, 3], range : [0.1, 0.9]}, label : [2, 3], epsilon : 0.01}

- op : hinge_loss
  doc : max(0, 1 - logits) for a label of 1, and max(0, 1 + logits) for a label of 0.
  args : (Tensor logits, Tensor labels)
  output : Tensor(loss)
  infer_meta :
    func : PairedLossInferMeta
  kernel :
    func : hinge_loss
  promote : logits, labels
  backward : auto
  amp : black

- op : sigmoid_cross_entropy_with_logits
  doc : As `bce_with_logits`, but 0 where the label is ignore_index. `normalize` divides by the number of other labels.
  args : (Tensor x, Tensor label, Tensor pos_weight, bool normalize = false, int ignore_index = -100)
  output : Tensor(out)
  kernel :
    func : sigmoid_cross_entropy_with_logits
  optional : pos_weight
  backward : auto
  amp : black

- op : kldiv_loss
  doc : The `kl_terms` with their reduction. "batchmean" divides the sum by the first size.
  args : (Tensor x, Tensor label, str reduction = "mean", bool log_target = false)
  require : reduction in {"mean", "sum", "batchmean", "none"}
  output : Tensor(out)
  kernel :
    func : kldiv_loss
  backward : auto
  amp : black

- op : label_smooth
  doc : (1 - epsilon) * label + epsilon * prior_dist, which by default is uniform over the last axis.
  args : (Tensor label, Tensor prior_dist, float epsilon = 0.0)
  require : 0 <= epsilon <= 1
  output : Tensor(out)
  kernel :
    func : label_smooth
  optional : prior_dist
  backward : auto
  functional : label_smooth(label, prior_dist, epsilon = 0.1, name)
  samples :
    - {label : [2, 3], prior_dist : [1, 3], epsilon : 0.1}

# Attention

- op : attention
  doc : >
    `softmax(scale * query @ key^T) @ value` on [batch, length, heads, size], in memory that is linear in the length.
    Each head of key and value serves a run of the query's. mask broadcasts to [batch, heads, queries, keys]: bools
    say which keys are seen, and floats are added to the scores. The weights are dropped as by `dropout` with this seed.
  args : (Tensor query, Tensor key, Tensor value, Tensor mask, Tensor seed, double scale, bool is_causal = false,
    double dropout_p = 0.0)
  output : Tensor(out), Tensor(results), Tensor(statistics)
  infer_meta :
    func : AttentionInferMeta
    param : [query, key, value, mask, seed, dropout_p]
  kernel :
    func : attention
    data_type : query
  optional : mask, seed
  intermediate : results, statistics
  backward : attention_grad
  amp : float32

- op : masked_softmax
  doc : >
    Softmax over the last axis, among the places where mask is true and, with is_causal, that are not to the right
    of the diagonal. Other places get 0, and so does a whole row that has only such places or -inf.
  args : (Tensor x, Tensor mask, bool is_causal = false)
  output : Tensor(out)
  infer_meta :
    func : MaskedSoftmaxInferMeta
    param : [x, mask]
  kernel :
    func : masked_softmax
    data_type : x
  optional : mask
  backward : masked_softmax_grad
  amp : black

# Convolution

- op : conv2d
  doc : >
    Slide each filter of [filters, channels / groups, height, width] over a batch of images. paddings is [height, width]
    or [top, bottom, left, right], unless padding_algorithm is "SAME" or "VALID".
  args : (Tensor input, Tensor filter, int[] strides = {1, 1}, int[] paddings = {0, 0},
    str padding_algorithm = "EXPLICIT", int[] dilations = {1, 1}, int groups = 1, str data_format = "NCHW")
  output : Tensor(out)
  infer_meta :
    func : ConvInferMeta
  kernel :
    func : conv2d
  backward : conv2d_grad
  traits : EpilogueTrait, ConvolutionTrait, DataFormatTrait
  amp : white

- op : conv2d_bias
  doc : conv2d, plus a number for each filter, in one pass. A program shows the convolution and the sum as two ops.
  args : (Tensor input, Tensor filter, Tensor bias, int[] strides = {1, 1}, int[] paddings = {0, 0},
    str padding_algorithm = "EXPLICIT", int[] dilations = {1, 1}, int groups = 1, str data_format = "NCHW")
  output : Tensor(out)
  infer_meta :
    func : ConvBiasInferMeta
  kernel :
    func : conv2d_bias
  composite : conv2d_bias(input, filter, bias, strides, paddings, padding_algorithm, dilations, groups, data_format)
  backward : conv2d_bias_grad
  traits : DecomposableTrait

- op : conv2d_backward_input
  doc : The gradient of conv2d's or conv3d's input, given that of its result. Only the shape of `input` is read.
  args : (Tensor input, Tensor filter, Tensor grad, int[] strides = {1, 1}, int[] paddings = {0, 0},
    str padding_algorithm = "EXPLICIT", int[] dilations = {1, 1}, int groups = 1, str data_format = "NCHW")
  output : Tensor(out)
  infer_meta :
    func : ConvInputGradInferMeta
    param : [input, filter, grad, strides, paddings, padding_algorithm, dilations, groups, data_format]
  kernel :
    func : conv2d_backward_input
    param : [filter, grad, strides, paddings, padding_algorithm, dilations, groups, data_format]
  no_need_buffer : input
  backward : conv2d_backward_input_grad
  samples :
    - {input : [2, 3, 5, 6], filter : [4, 3, 3, 3], grad : [2, 4, 3, 4]}

- op : conv2d_backward_filter
  doc : The gradient of conv2d's or conv3d's filter, given that of its result. Only the shape of `filter` is read.
  args : (Tensor input, Tensor filter, Tensor grad, int[] strides = {1, 1}, int[] paddings = {0, 0},
    str padding_algorithm = "EXPLICIT", int[] dilations = {1, 1}, int groups = 1, str data_format = "NCHW")
  output : Tensor(out)
  infer_meta :
    func : ConvFilterGradInferMeta
    param : [input, filter, grad, strides, paddings, padding_algorithm, dilations, groups, data_format]
  kernel :
    func : conv2d_backward_filter
    param : [input, grad, strides, paddings, padding_algorithm, dilations, groups, data_format]
  no_need_buffer : filter
  backward : conv2d_backward_filter_grad
  samples :
    - {input : [2, 3, 5, 6], filter : [4, 3, 3, 3], grad : [2, 4, 3, 4]}

- op : conv2d_transpose
  doc : >
    The transpose of conv2d, with a filter of [channels, filters / groups, height, width]. Strides leave several sizes
    possible for the result, and output_padding or output_size picks one.
  args : (Tensor x, Tensor filter, int[] strides = {1, 1}, int[] paddings = {0, 0}, int[] output_padding = {},
    IntArray output_size = {}, str padding_algorithm = "EXPLICIT", int groups = 1, int[] dilations = {1, 1},
    str data_format = "NCHW")
  output : Tensor(out)
  infer_meta :
    func : ConvTransposeInferMeta
  kernel :
    func : conv2d_transpose
  backward : conv2d_transpose_grad

- op : unfold
  doc : >
    The windows of NCHW images as the columns of [N, C * kernel size, windows]. Sizes are one int or two, and paddings
    may also be [top, left, bottom, right].
  args : (Tensor x, int[] kernel_sizes, int[] strides, int[] paddings, int[] dilations)
  output : Tensor(out)
  kernel :
    func : unfold
  backward : auto
  functional : unfold(x, kernel_sizes, strides = 1, paddings = 0, dilations = 1, name)
  layer : Unfold(kernel_sizes, dilations, paddings, strides, name)
  samples :
    - {x : [2, 2, 3, 4], kernel_sizes : [2], strides : [1], paddings : [0], dilations : [1]}

- op : fold
  doc : Images of output_sizes, to which each column of x is added where `unfold` would read it.
  args : (Tensor x, int[] output_sizes, int[] kernel_sizes, int[] strides, int[] paddings, int[] dilations)
  output : Tensor(out)
  kernel :
    func : fold
  adjoint : unfold(out_grad, kernel_sizes, strides, paddings, dilations)
  functional : fold(x, output_sizes, kernel_sizes, strides = 1, paddings = 0, dilations = 1, name)
  layer : Fold(output_sizes, kernel_sizes, dilations, paddings, strides, name)
  samples :
    - {x : [2, 8, 6], output_sizes : [3, 4], kernel_sizes : [2], strides : [1], paddings : [0], dilations : [1]}

- op : affine_grid
  doc : >
    For each pixel of images or volumes of a given shape, the point that an affine map takes it to. Coordinates run from
    -1 to 1, between the centres of the end pixels with align_corners, and else between their outer edges.
  args : (Tensor input, IntArray output_shape = {}, bool align_corners = true)
  output : Tensor(output)
  kernel :
    func : affine_grid
  backward : auto
  functional : affine_grid(input as theta, output_shape as out_shape, align_corners, name)
  amp : black
  samples :
    - {input : [2, 2, 3], output_shape : [2, 1, 3, 4]}

# Pooling

- op : pool2d
  doc : >
    The maximum ("max") or mean ("avg") of each window of an image. With `adaptive`, kernel_size is the size of the
    result. A mean divides by `divisor`, or if that is 0 by the window's size, less its padding if `exclusive`.
  args : (Tensor x, IntArray kernel_size, int[] strides = {1, 1}, int[] paddings = {0, 0}, bool ceil_mode = false,
    bool exclusive = true, str data_format = "NCHW", str pooling_type = "max", bool global_pooling = false,
    bool adaptive = false, str padding_algorithm = "EXPLICIT", double divisor = 0)
  output : Tensor(out), Tensor(mask)
  infer_meta :
    func : PoolInferMeta
  kernel :
    func : pool2d
  optional : mask
  intermediate : mask
  backward : pool2d_grad
  traits : DataFormatTrait

- op : max_pool2d_with_index
  doc : The maximum of each window of an image, and where it lies, as row * width + column. NaN is the largest value.
  args : (Tensor x, int[] kernel_size, int[] strides = {1, 1}, int[] paddings = {0, 0}, bool global_pooling = false,
    bool adaptive = false, bool ceil_mode = false, str padding_algorithm = "EXPLICIT", str data_format = "NCHW")
  output : Tensor(out), Tensor(mask)
  infer_meta :
    func : MaxPoolWithIndexInferMeta
  kernel :
    func : max_pool2d_with_index
  backward : max_pool2d_with_index_grad

- op : pool2d_pick
  doc : pool2d or pool3d, where the mask of an earlier max pooling says which element of each window to take.
  args : (Tensor x, Tensor mask, IntArray kernel_size, int[] strides = {1, 1}, int[] paddings = {0, 0},
    bool ceil_mode = false, bool exclusive = true, str data_format = "NCHW", str pooling_type = "max",
    bool global_pooling = false, bool adaptive = false, str padding_algorithm = "EXPLICIT", double divisor = 0)
  output : Tensor(out)
  infer_meta :
    func : PoolPickInferMeta
  kernel :
    func : pool2d_pick
    data_type : x
  optional : mask
  adjoint : pool2d_spread(x, mask, out_grad, kernel_size, strides, paddings, ceil_mode, exclusive, data_format,
    pooling_type, global_pooling, adaptive, padding_algorithm, divisor)
  samples :
    - {x : [2, 3, 4, 5], mask : {shape : [2, 3, 3, 4], dtype : int32}, kernel_size : [2, 2]}

- op : pool2d_spread
  doc : The gradient of pool2d's or pool3d's input, given that of its result. Only the shape of x is read.
  args : (Tensor x, Tensor mask, Tensor grad, IntArray kernel_size, int[] strides = {1, 1}, int[] paddings = {0, 0},
    bool ceil_mode = false, bool exclusive = true, str data_format = "NCHW", str pooling_type = "max",
    bool global_pooling = false, bool adaptive = false, str padding_algorithm = "EXPLICIT", double divisor = 0)
  output : Tensor(out)
  infer_meta :
    func : PoolSpreadInferMeta
  kernel :
    func : pool2d_spread
    data_type : grad
  optional : mask
  no_need_buffer : x
  backward : pool2d_spread_grad
  samples :
    - x : [2, 3, 4, 5]
      mask : {shape : [2, 3, 3, 4], dtype : int32}
      grad : [2, 3, 3, 4]
      kernel_size : [2, 2]

# Optimizers. With multi_precision, the update is made in master_param, and param becomes its rounding.

- op : sgd_
  doc : One step of plain gradient descent.
  args : (Tensor param, Tensor learning_rate, Tensor grad, Tensor master_param, bool multi_precision = false)
  output : Tensor(param_out), Tensor(master_param_out)
  infer_meta :
    func : SgdInferMeta
    param : [param, grad, master_param, multi_precision]
  kernel :
    func : sgd,
      sgd_rows {dense, dense, selected_rows, dense -> dense, dense}
    param : [param, learning_rate, grad, master_param]
    data_type : param
  optional : master_param
  scalars : learning_rate
  inplace : (param -> param_out), (master_param -> master_param_out)
  traits : ForwardOnlyTrait

- op : rmsprop_
  doc : >
    One step of RMSProp (Tieleman and Hinton, 2012), with epsilon under the root. `momentum` needs moment, and
    `centered` needs mean_grad.
  args : (Tensor param, Tensor mean_square, Tensor grad, Tensor moment, Tensor learning_rate, Tensor mean_grad,
    Tensor master_param, float epsilon = 1e-10, float decay = 0.9, float momentum = 0, bool centered = false,
    bool multi_precision = false)
  output : Tensor(param_out), Tensor(moment_out), Tensor(mean_square_out), Tensor(mean_grad_out),
    Tensor(master_param_out)
  infer_meta :
    func : RmspropInferMeta
    param : [param, grad, mean_square, moment, mean_grad, master_param, multi_precision, centered, momentum]
  kernel :
    func : rmsprop,
      rmsprop_rows {dense, dense, selected_rows, dense, dense, dense, dense ->
        dense, dense, dense, dense, dense}
    param : [param, mean_square, grad, moment, learning_rate, mean_grad, master_param, epsilon, decay, momentum,
      centered]
    data_type : param
  optional : moment, mean_grad, master_param
  scalars : learning_rate
  inplace : (param -> param_out), (moment -> moment_out), (mean_square -> mean_square_out),
    (mean_grad -> mean_grad_out), (master_param -> master_param_out)
  traits : ForwardOnlyTrait

- op : adam_
  doc : >
    One step of Adam (Kingma and Ba, 2015). The powers start at beta1 and beta2, and advance after the step.
    With lazy_mode, a gradient that is stored as rows updates only those. min_row_size_to_use_multithread is unused.
  args : (Tensor param, Tensor grad, Tensor learning_rate, Tensor moment1, Tensor moment2, Tensor moment2_max,
    Tensor beta1_pow, Tensor beta2_pow, Tensor master_param, Tensor skip_update,
    Scalar beta1 = 0.9, Scalar beta2 = 0.999, Scalar epsilon = 1e-8,
    bool lazy_mode = false, int64_t min_row_size_to_use_multithread = 1000,
    bool multi_precision = false, bool use_global_beta_pow = false, bool amsgrad = false)
  output : Tensor(param_out), Tensor(moment1_out), Tensor(moment2_out), Tensor(moment2_max_out),
    Tensor(beta1_pow_out), Tensor(beta2_pow_out), Tensor(master_param_out)
  infer_meta :
    func : AdamInferMeta
    param : [param, grad, moment1, moment2, moment2_max, beta1_pow, beta2_pow, master_param, multi_precision, amsgrad]
  kernel :
    func : adam,
      adam_rows {dense, selected_rows, dense, dense, dense, dense, dense, dense, dense, dense ->
        dense, dense, dense, dense, dense, dense, dense}
    param : [param, grad, learning_rate, moment1, moment2, moment2_max, beta1_pow, beta2_pow, master_param,
      beta1, beta2, epsilon, use_global_beta_pow, amsgrad]
    data_type : param
  optional : moment2_max, master_param, skip_update
  scalars : learning_rate, beta1_pow, beta2_pow
  skip_if : skip_update
  inplace : (param -> param_out), (moment1 -> moment1_out), (moment2 -> moment2_out), (moment2_max -> moment2_max_out),
    (beta1_pow -> beta1_pow_out), (beta2_pow -> beta2_pow_out), (master_param -> master_param_out)
  traits : ForwardOnlyTrait

- op : adamw_
  doc : >
    One step of Adam with decoupled weight decay (Loshchilov and Hutter, 2019), all scaled by lr_ratio.
    With lazy_mode, a gradient that is stored as rows updates only those. min_row_size_to_use_multithread is unused.
  args : (Tensor param, Tensor grad, Tensor learning_rate, Tensor moment1, Tensor moment2, Tensor moment2_max,
    Tensor beta1_pow, Tensor beta2_pow, Tensor master_param, Tensor skip_update,
    Scalar beta1 = 0.9, Scalar beta2 = 0.999, Scalar epsilon = 1e-8,
    float lr_ratio = 1, float coeff = 0.01, bool with_decay = false,
    bool lazy_mode = false, int64_t min_row_size_to_use_multithread = 1000,
    bool multi_precision = false, bool use_global_beta_pow = false, bool amsgrad = false)
  output : Tensor(param_out), Tensor(moment1_out), Tensor(moment2_out), Tensor(moment2_max_out),
    Tensor(beta1_pow_out), Tensor(beta2_pow_out), Tensor(master_param_out)
  infer_meta :
    func : AdamInferMeta
    param : [param, grad, moment1, moment2, moment2_max, beta1_pow, beta2_pow, master_param, multi_precision, amsgrad]
  kernel :
    func : adamw,
      adamw_rows {dense, selected_rows, dense, dense, dense, dense, dense, dense, dense, dense ->
        dense, dense, dense, dense, dense, dense, dense}
    param : [param, grad, learning_rate, moment1, moment2, moment2_max, beta1_pow, beta2_pow, master_param,
      beta1, beta2, epsilon, lr_ratio, coeff, with_decay, use_global_beta_pow, amsgrad]
    data_type : param
  optional : moment2_max, master_param, skip_update
  scalars : learning_rate, beta1_pow, beta2_pow
  skip_if : skip_update
  inplace : (param -> param_out), (moment1 -> moment1_out), (moment2 -> moment2_out), (moment2_max -> moment2_max_out),
    (beta1_pow -> beta1_pow_out), (beta2_pow -> beta2_pow_out), (master_param -> master_param_out)
  traits : ForwardOnlyTrait

- op : momentum_
  doc : One step of descent with momentum. The gradient is rescaled first, and then "l2_decay" adds its term.
  args : (Tensor param, Tensor grad, Tensor velocity, Tensor learning_rate, Tensor master_param, float mu,
    bool use_nesterov = false, str regularization_method = "", float regularization_coeff = 0,
    bool multi_precision = false, float rescale_grad = 1)
  output : Tensor(param_out), Tensor(velocity_out), Tensor(master_param_out)
  infer_meta :
    func : MomentumInferMeta
    param : [param, grad, velocity, master_param, regularization_method, multi_precision]
  kernel :
    func : momentum,
      momentum_rows {dense, selected_rows, dense, dense, dense -> dense, dense, dense}
    param : [param, grad, velocity, learning_rate, master_param, mu, use_nesterov, regularization_method,
      regularization_coeff, rescale_grad]
    data_type : param
  optional : master_param
  scalars : learning_rate
  inplace : (param -> param_out), (velocity -> velocity_out), (master_param -> master_param_out)
  traits : ForwardOnlyTrait

- op : merged_momentum_
  doc : momentum_ on lists, in one launch. One learning rate may serve every parameter.
  args : (Tensor[] param, Tensor[] grad, Tensor[] velocity, Tensor[] learning_rate, Tensor[] master_param, float mu,
    bool use_nesterov = false, str[] regularization_method = {}, float[] regularization_coeff = {},
    bool multi_precision = false, float rescale_grad = 1)
  output : Tensor[](param_out){param.size()}, Tensor[](velocity_out){param.size()},
    Tensor[](master_param_out){param.size()}
  infer_meta :
    func : MergedMomentumInferMeta
    param : [param, grad, velocity, master_param, regularization_method, regularization_coeff, multi_precision]
  kernel :
    func : momentum
    param : [param, grad, velocity, learning_rate, master_param, mu, use_nesterov, regularization_method,
      regularization_coeff, rescale_grad]
    data_type : param
  optional : master_param
  scalars : learning_rate
  inplace : (param -> param_out), (velocity -> velocity_out), (master_param -> master_param_out)
  traits : ForwardOnlyTrait

- op : lars_momentum_
  doc : >
    One step of LARS (You, Gitman and Ginsburg, 2017) on lists. One learning rate or decay may serve every parameter.
    Where the decay or either norm is zero, the learning rate is used as it is.
  args : (Tensor[] param, Tensor[] grad, Tensor[] velocity, Tensor[] learning_rate, Tensor[] master_param, float mu,
    float lars_coeff = 0.001, float[] lars_weight_decay = {0.0005}, float epsilon = 0, bool multi_precision = false,
    float rescale_grad = 1)
  output : Tensor[](param_out){param.size()}, Tensor[](velocity_out){param.size()},
    Tensor[](master_param_out){param.size()}
  infer_meta :
    func : LarsMomentumInferMeta
    param : [param, grad, velocity, learning_rate, master_param, lars_weight_decay, multi_precision]
  kernel :
    func : lars_momentum
    param : [grad, learning_rate, mu, lars_coeff, lars_weight_decay, epsilon, rescale_grad]
    data_type : param
  optional : master_param
  scalars : learning_rate
  inplace : (param -> param_out), (velocity -> velocity_out), (master_param -> master_param_out)
  traits : ForwardOnlyTrait

- op : asgd_
  doc : >
    One step along the average of recent gradients (Schmidt, Le Roux and Bach, 2013). `d` is their sum, `y` is the one
    that grad replaces, and `n` is how many there are. With an extra first axis, `y` is the whole ring of them, and `n`
    is an int64 that counts all steps so far, this one included.
  args : (Tensor param, Tensor grad, Tensor learning_rate, Tensor d, Tensor y, Tensor n, Tensor master_param,
    bool multi_precision = false)
  output : Tensor(param_out), Tensor(d_out), Tensor(y_out), Tensor(master_param_out)
  infer_meta :
    func : AsgdInferMeta
    param : [param, grad, learning_rate, d, y, n, master_param, multi_precision]
  kernel :
    func : asgd
    param : [grad, learning_rate, n]
    data_type : param
  optional : master_param
  scalars : learning_rate, n
  inplace : (param -> param_out), (d -> d_out), (y -> y_out), (master_param -> master_param_out)
  traits : ForwardOnlyTrait

- op : asgd_step_
  doc : >
    `asgd_` with a ring `y`, which also counts the step: `n` is the int64 number of steps before this one, and advances.
  args : (Tensor param, Tensor grad, Tensor learning_rate, Tensor d, Tensor y, Tensor n, Tensor master_param,
    bool multi_precision = false)
  output : Tensor(param_out), Tensor(d_out), Tensor(y_out), Tensor(n_out), Tensor(master_param_out)
  infer_meta :
    func : AsgdStepInferMeta
    param : [param, grad, learning_rate, d, y, n, master_param, multi_precision]
  kernel :
    func : asgd_step
    param : [grad, learning_rate]
    data_type : param
  optional : master_param
  scalars : learning_rate, n
  inplace : (param -> param_out), (d -> d_out), (y -> y_out), (n -> n_out), (master_param -> master_param_out)
  traits : ForwardOnlyTrait
  samples :
    - {param : [5], y : [3, 5], n : {dtype : int64, values : [4]}}

- op : rprop_
  doc : >
    One step of Rprop (Riedmiller and Braun, 1993). learning_rate holds a step size for each element, which is
    multiplied by one of the two `etas`, and kept within the two numbers of learning_rate_range.
  args : (Tensor param, Tensor grad, Tensor prev, Tensor learning_rate, Tensor master_param, Tensor learning_rate_range,
    Tensor etas, bool multi_precision = false)
  output : Tensor(param_out), Tensor(prev_out), Tensor(learning_rate_out), Tensor(master_param_out)
  infer_meta :
    func : RpropInferMeta
    param : [param, grad, prev, learning_rate, master_param, learning_rate_range, etas, multi_precision]
  kernel :
    func : rprop
    param : [grad, learning_rate_range, etas]
    data_type : param
  optional : master_param
  inplace : (param -> param_out), (prev -> prev_out), (learning_rate -> learning_rate_out),
    (master_param -> master_param_out)
  traits : ForwardOnlyTrait
  samples :
    - {param : [3, 5], learning_rate_range : {values : [0.001, 50]}, etas : {values : [0.5, 1.2]}}

- op : adagrad_
  doc : One step of Adagrad (Duchi, Hazan and Singer, 2011), with epsilon outside the root.
  args : (Tensor param, Tensor grad, Tensor moment, Tensor learning_rate, Tensor master_param, float epsilon = 1e-6,
    bool multi_precision = false)
  output : Tensor(param_out), Tensor(moment_out), Tensor(master_param_out)
  infer_meta :
    func : AdagradInferMeta
    param : [param, grad, moment, master_param, multi_precision]
  kernel :
    func : adagrad,
      adagrad_rows {dense, selected_rows, dense, dense, dense -> dense, dense, dense}
    param : [param, grad, moment, learning_rate, master_param, epsilon]
    data_type : param
  optional : master_param
  scalars : learning_rate
  inplace : (param -> param_out), (moment -> moment_out), (master_param -> master_param_out)
  traits : ForwardOnlyTrait

- op : adadelta_
  doc : One step of Adadelta (Zeiler, 2012), scaled by the learning rate.
  args : (Tensor param, Tensor grad, Tensor avg_squared_grad, Tensor avg_squared_update, Tensor learning_rate,
    Tensor master_param, float rho = 0.95, float epsilon = 1e-6, bool multi_precision = false)
  output : Tensor(param_out), Tensor(avg_squared_grad_out), Tensor(avg_squared_update_out), Tensor(master_param_out)
  infer_meta :
    func : AdadeltaInferMeta
    param : [param, grad, avg_squared_grad, avg_squared_update, master_param, multi_precision]
  kernel :
    func : adadelta
    param : [param, grad, avg_squared_grad, avg_squared_update, learning_rate, master_param, rho, epsilon]
    data_type : param
  optional : master_param
  scalars : learning_rate
  inplace : (param -> param_out), (avg_squared_grad -> avg_squared_grad_out),
    (avg_squared_update -> avg_squared_update_out), (master_param -> master_param_out)
  traits : ForwardOnlyTrait

- op : merged_adam_
  doc : adam_ on lists, in one launch. One learning rate may serve every parameter.
  args : (Tensor[] param, Tensor[] grad, Tensor[] learning_rate, Tensor[] moment1, Tensor[] moment2,
    Tensor[] moment2_max, Tensor[] beta1_pow, Tensor[] beta2_pow, Tensor[] master_param, Scalar beta1 = 0.9,
    Scalar beta2 = 0.999, Scalar epsilon = 1e-8, bool multi_precision = false, bool use_global_beta_pow = false,
    bool amsgrad = false)
  output : Tensor[](param_out){param.size()}, Tensor[](moment1_out){param.size()}, Tensor[](moment2_out){param.size()},
    Tensor[](moment2_max_out){param.size()}, Tensor[](beta1_pow_out){param.size()},
    Tensor[](beta2_pow_out){param.size()}, Tensor[](master_param_out){param.size()}
  infer_meta :
    func : MergedAdamInferMeta
    param : [param, grad, moment1, moment2, moment2_max, beta1_pow, beta2_pow, master_param, multi_precision, amsgrad]
  kernel :
    func : adam
    param : [param, grad, learning_rate, moment1, moment2, moment2_max, beta1_pow, beta2_pow, master_param, beta1,
      beta2, epsilon, use_global_beta_pow, amsgrad]
    data_type : param
  optional : moment2_max, master_param
  scalars : learning_rate, beta1_pow, beta2_pow
  inplace : (param -> param_out), (moment1 -> moment1_out), (moment2 -> moment2_out), (moment2_max -> moment2_max_out),
    (beta1_pow -> beta1_pow_out), (beta2_pow -> beta2_pow_out), (master_param -> master_param_out)
  traits : ForwardOnlyTrait

- op : adamax_
  doc : One step of Adamax (Kingma and Ba, 2015). beta1_pow starts at beta1, and the caller advances it.
  args : (Tensor param, Tensor grad, Tensor learning_rate, Tensor moment, Tensor inf_norm, Tensor beta1_pow,
    Tensor master_param, float beta1 = 0.9, float beta2 = 0.999, float epsilon = 1e-8, bool multi_precision = false)
  output : Tensor(param_out), Tensor(moment_out), Tensor(inf_norm_out), Tensor(master_param_out)
  infer_meta :
    func : AdamaxInferMeta
    param : [param, grad, moment, inf_norm, master_param, multi_precision]
  kernel :
    func : adamax
    param : [param, grad, learning_rate, moment, inf_norm, beta1_pow, master_param, beta1, beta2, epsilon]
    data_type : param
  optional : master_param
  scalars : learning_rate, beta1_pow
  inplace : (param -> param_out), (moment -> moment_out), (inf_norm -> inf_norm_out), (master_param -> master_param_out)
  traits : ForwardOnlyTrait

- op : adamax_step_
  doc : One step of `adamax_`, after which beta1_pow advances.
  args : (Tensor param, Tensor grad, Tensor learning_rate, Tensor moment, Tensor inf_norm, Tensor beta1_pow,
    Tensor master_param, float beta1 = 0.9, float beta2 = 0.999, float epsilon = 1e-8, bool multi_precision = false)
  output : Tensor(param_out), Tensor(moment_out), Tensor(inf_norm_out), Tensor(beta1_pow_out), Tensor(master_param_out)
  infer_meta :
    func : AdamaxInferMeta
    param : [param, grad, moment, inf_norm, master_param, multi_precision]
  kernel :
    func : adamax_step
    param : [param, grad, learning_rate, moment, inf_norm, beta1_pow, master_param, beta1, beta2, epsilon]
    data_type : param
  optional : master_param
  scalars : learning_rate, beta1_pow
  inplace : (param -> param_out), (moment -> moment_out), (inf_norm -> inf_norm_out), (beta1_pow -> beta1_pow_out),
    (master_param -> master_param_out)
  traits : ForwardOnlyTrait

- op : nadam_
  doc : >
    One step of Adam with Nesterov momentum (Dozat, 2016). The powers and mu_product start at 1, and hold one element or
    have param's shape. momentum_decay_pow is 0.96**t until that falls below 1e-30, and -t from then on.
  args : (Tensor param, Tensor grad, Tensor learning_rate, Tensor momentum_decay_pow, Tensor beta2_pow,
    Tensor mu_product, Tensor moment1, Tensor moment2, Tensor master_param, float beta1 = 0.9, float beta2 = 0.999,
    float epsilon = 1e-8, float momentum_decay = 0.004, bool multi_precision = false)
  output : Tensor(param_out), Tensor(momentum_decay_pow_out), Tensor(beta2_pow_out), Tensor(mu_product_out),
    Tensor(moment1_out), Tensor(moment2_out), Tensor(master_param_out)
  infer_meta :
    func : NadamInferMeta
    param : [param, grad, momentum_decay_pow, beta2_pow, mu_product, moment1, moment2, master_param, multi_precision]
  kernel :
    func : nadam
    param : [param, grad, learning_rate, momentum_decay_pow, beta2_pow, mu_product, moment1, moment2, master_param,
      beta1, beta2, epsilon, momentum_decay]
    data_type : param
  optional : master_param
  scalars : learning_rate, momentum_decay_pow, beta2_pow, mu_product
  inplace : (param -> param_out), (momentum_decay_pow -> momentum_decay_pow_out), (beta2_pow -> beta2_pow_out),
    (mu_product -> mu_product_out), (moment1 -> moment1_out), (moment2 -> moment2_out),
    (master_param -> master_param_out)
  traits : ForwardOnlyTrait

- op : radam_
  doc : >
    One step of rectified Adam (Liu et al., 2020). The powers and rho start at 1, and hold one element or have param's
    shape.
  args : (Tensor param, Tensor grad, Tensor learning_rate, Tensor beta1_pow, Tensor beta2_pow, Tensor rho,
    Tensor moment1, Tensor moment2, Tensor master_param, float beta1 = 0.9, float beta2 = 0.999, float epsilon = 1e-8,
    bool multi_precision = false)
  output : Tensor(param_out), Tensor(beta1_pow_out), Tensor(beta2_pow_out), Tensor(rho_out), Tensor(moment1_out),
    Tensor(moment2_out), Tensor(master_param_out)
  infer_meta :
    func : RadamInferMeta
    param : [param, grad, beta1_pow, beta2_pow, rho, moment1, moment2, master_param, multi_precision]
  kernel :
    func : radam
    param : [param, grad, learning_rate, beta1_pow, beta2_pow, rho, moment1, moment2, master_param, beta1, beta2,
      epsilon]
    data_type : param
  optional : master_param
  scalars : learning_rate, beta1_pow, beta2_pow, rho
  inplace : (param -> param_out), (beta1_pow -> beta1_pow_out), (beta2_pow -> beta2_pow_out), (rho -> rho_out),
    (moment1 -> moment1_out), (moment2 -> moment2_out), (master_param -> master_param_out)
  traits : ForwardOnlyTrait

- op : lamb_
  doc : >
    One step of LAMB (You et al., 2020). The powers start at beta1 and beta2. The step is scaled by the ratio of the
    norms of param and of the step, if there is decay or always_adapt is set, and neither norm is zero.
  args : (Tensor param, Tensor grad, Tensor learning_rate, Tensor moment1, Tensor moment2, Tensor beta1_pow,
    Tensor beta2_pow, Tensor master_param, Tensor skip_update, float weight_decay, float beta1 = 0.9,
    float beta2 = 0.999, float epsilon = 1e-6, bool always_adapt = false, bool multi_precision = false)
  output : Tensor(param_out), Tensor(moment1_out), Tensor(moment2_out), Tensor(beta1_pow_out), Tensor(beta2_pow_out),
    Tensor(master_param_out)
  infer_meta :
    func : LambInferMeta
    param : [param, grad, learning_rate, moment1, moment2, beta1_pow, beta2_pow, master_param, weight_decay,
      multi_precision]
  kernel :
    func : lamb
    param : [grad, learning_rate, weight_decay, beta1, beta2, epsilon, always_adapt]
    data_type : param
  optional : master_param, skip_update
  scalars : learning_rate, beta1_pow, beta2_pow
  skip_if : skip_update
  inplace : (param -> param_out), (moment1 -> moment1_out), (moment2 -> moment2_out), (beta1_pow -> beta1_pow_out),
    (beta2_pow -> beta2_pow_out), (master_param -> master_param_out)
  traits : ForwardOnlyTrait

- op : muon_
  doc : >
    One step of Muon (Jordan et al., 2024) on a matrix, as in PyTorch: momentum, made nearly orthogonal by Newton-Schulz
    steps in bfloat16. adjust_lr_fn is "original" or "match_rms_adamw".
  args : (Tensor param, Tensor grad, Tensor learning_rate, Tensor momentum_buffer, Tensor master_param,
    double momentum = 0.95, double weight_decay = 0.1, bool nesterov = true,
    double[] ns_coefficients = {3.4445, -4.775, 2.0315}, int ns_steps = 5, double epsilon = 1e-7,
    str adjust_lr_fn = "original")
  output : Tensor(param_out), Tensor(momentum_buffer_out), Tensor(master_param_out)
  infer_meta :
    func : MuonInferMeta
    param : [param, grad, learning_rate, momentum_buffer, master_param, ns_coefficients, ns_steps, adjust_lr_fn]
  kernel :
    func : muon
    data_type : param
  optional : master_param
  scalars : learning_rate
  inplace : (param -> param_out), (momentum_buffer -> momentum_buffer_out), (master_param -> master_param_out)
  traits : ForwardOnlyTrait

- op : adafactor_
  doc : >
    One step of Adafactor (Shazeer and Stern, 2018), as in PyTorch. A param of two axes or more has row_var and col_var,
    whose last and second last sizes are 1. Any other has variance.
  args : (Tensor param, Tensor grad, Tensor learning_rate, Tensor step, Tensor row_var, Tensor col_var, Tensor variance,
    Tensor master_param, double epsilon1, double epsilon2 = 1e-3, double beta2_decay = -0.8,
    double clip_threshold = 1.0, double weight_decay = 0, bool maximize = false)
  output : Tensor(param_out), Tensor(step_out), Tensor(row_var_out), Tensor(col_var_out), Tensor(variance_out),
    Tensor(master_param_out)
  infer_meta :
    func : AdafactorInferMeta
    param : [param, grad, learning_rate, step, row_var, col_var, variance, master_param]
  kernel :
    func : adafactor
    data_type : param
  optional : row_var, col_var, variance, master_param
  scalars : learning_rate, step
  inplace : (param -> param_out), (step -> step_out), (row_var -> row_var_out), (col_var -> col_var_out),
    (variance -> variance_out), (master_param -> master_param_out)
  traits : ForwardOnlyTrait

# PyTorch's forms, for opsmith.torch.optim. An absent buffer turns its option off.

- op : torch_sgd_
  doc : One step of torch.optim.SGD. Its first step is one with zeros in the buffer and no dampening.
  args : (Tensor param, Tensor grad, Tensor learning_rate, Tensor momentum_buffer, double momentum = 0,
    double dampening = 0, double weight_decay = 0, bool nesterov = false, bool maximize = false)
  output : Tensor(param_out), Tensor(momentum_buffer_out)
  infer_meta :
    func : TorchSgdInferMeta
    param : [param, grad, momentum_buffer]
  kernel :
    func : torch_sgd
    data_type : param
  optional : momentum_buffer
  scalars : learning_rate
  inplace : (param -> param_out), (momentum_buffer -> momentum_buffer_out)
  traits : ForwardOnlyTrait

- op : torch_adam_
  doc : One step of torch.optim.Adam, or of AdamW if the decay is `decoupled`. The rates are 1 - beta1 and 1 - beta2.
  args : (Tensor param, Tensor grad, Tensor learning_rate, Tensor step, Tensor exp_avg, Tensor exp_avg_sq,
    Tensor max_exp_avg_sq, double rate1 = 0.1, double rate2 = 0.001, double eps = 1e-8, double weight_decay = 0,
    bool decoupled = false, bool maximize = false)
  output : Tensor(param_out), Tensor(step_out), Tensor(exp_avg_out), Tensor(exp_avg_sq_out), Tensor(max_exp_avg_sq_out)
  infer_meta :
    func : TorchAdamInferMeta
    param : [param, grad, step, exp_avg, exp_avg_sq, max_exp_avg_sq]
  kernel :
    func : torch_adam
    data_type : param
  optional : max_exp_avg_sq
  scalars : learning_rate, step
  inplace : (param -> param_out), (step -> step_out), (exp_avg -> exp_avg_out), (exp_avg_sq -> exp_avg_sq_out),
    (max_exp_avg_sq -> max_exp_avg_sq_out)
  traits : ForwardOnlyTrait

- op : torch_rmsprop_
  doc : One step of torch.optim.RMSprop, with eps outside the root and the learning rate last. rate is 1 - alpha.
  args : (Tensor param, Tensor grad, Tensor learning_rate, Tensor step, Tensor square_avg, Tensor momentum_buffer,
    Tensor grad_avg, double rate = 0.01, double eps = 1e-8, double weight_decay = 0, double momentum = 0,
    bool maximize = false)
  output : Tensor(param_out), Tensor(step_out), Tensor(square_avg_out), Tensor(momentum_buffer_out),
    Tensor(grad_avg_out)
  infer_meta :
    func : TorchRmspropInferMeta
    param : [param, grad, step, square_avg, momentum_buffer, grad_avg]
  kernel :
    func : torch_rmsprop
    data_type : param
  optional : momentum_buffer, grad_avg
  scalars : learning_rate, step
  inplace : (param -> param_out), (step -> step_out), (square_avg -> square_avg_out),
    (momentum_buffer -> momentum_buffer_out), (grad_avg -> grad_avg_out)
  traits : ForwardOnlyTrait

# Clipping and decay

- op : clip_factor_
  doc : Set the one element of factor to what scales the joint norm of grads down to max_norm, or to 1.
  args : (Tensor factor, Tensor[] grads, double max_norm)
  output : Tensor(factor_out)
  infer_meta :
    func : ClipFactorInferMeta
    param : [factor, grads]
  kernel :
    func : clip_factor
    param : [grads, max_norm]
    data_type : factor
  inplace : (factor -> factor_out)
  traits : ForwardOnlyTrait

- op : adjust_gradient_
  doc : Set result to `clip(grad * factor, low, high) + l1 * sign(param) + l2 * param`.
  args : (Tensor result, Tensor grad, Tensor param, Tensor factor, double low, double high, double l1 = 0,
    double l2 = 0)
  output : Tensor(result_out)
  infer_meta :
    func : AdjustGradientInferMeta
    param : [result, grad, param]
  kernel :
    func : adjust_gradient
    param : [grad, param, factor, low, high, l1, l2]
  optional : param, factor
  scalars : factor
  promote : grad, param
  inplace : (result -> result_out)
  traits : ForwardOnlyTrait

- op : adjust_master_gradient_
  doc : The same as `adjust_gradient_`, with the decay taken from a half-precision parameter's master weight.
  args : (Tensor result, Tensor grad, Tensor param, Tensor master_param, Tensor factor, double low, double high,
    double l1 = 0, double l2 = 0)
  output : Tensor(result_out)
  infer_meta :
    func : AdjustMasterGradientInferMeta
    param : [result, grad, param, master_param]
  kernel :
    func : adjust_gradient
    param : [grad, master_param, factor, low, high, l1, l2]
  optional : factor
  scalars : factor
  promote : grad, master_param
  inplace : (result -> result_out)
  traits : ForwardOnlyTrait

# Loss scaling

- op : check_finite_and_unscale_
  doc : Divide each of x by scale, and say whether any result is infinite or NaN. The tensors may differ in dtype.
  args : (Tensor[] x, Tensor scale)
  output : Tensor[](out){x.size()}, Tensor(found_infinite)
  infer_meta :
    func : CheckFiniteAndUnscaleInferMeta
  kernel :
    func : check_finite_and_unscale
  scalars : scale
  inplace : (x -> out)
  traits : ForwardOnlyTrait

- op : update_loss_scaling_
  doc : >
    Count a good or a bad step, and multiply the scale by its ratio once enough of one kind have come in a row. The
    scale stays finite, and is not lowered past 1. After a bad step x is zeroed, even with `stop_update`.
  args : (Tensor[] x, Tensor found_infinite, Tensor prev_loss_scaling, Tensor in_good_steps, Tensor in_bad_steps,
    int incr_every_n_steps, int decr_every_n_nan_or_inf, float incr_ratio, float decr_ratio,
    Scalar stop_update = false)
  output : Tensor[](out){x.size()}, Tensor(loss_scaling), Tensor(out_good_steps), Tensor(out_bad_steps)
  infer_meta :
    func : UpdateLossScalingInferMeta
    param : [x, found_infinite, prev_loss_scaling, in_good_steps, in_bad_steps]
  kernel :
    func : update_loss_scaling
    data_type : prev_loss_scaling
  optional : x
  inplace : (x -> out), (prev_loss_scaling -> loss_scaling), (in_good_steps -> out_good_steps),
    (in_bad_steps -> out_bad_steps)
  traits : ForwardOnlyTrait
  samples :
    - x : [[3, 5], [4]]
      found_infinite : {values : [0], dtype : bool}
      prev_loss_scaling : {values : [1024], dtype : float32}
      in_good_steps : {values : [1], dtype : int32}
      in_bad_steps : {values : [0], dtype : int32}
