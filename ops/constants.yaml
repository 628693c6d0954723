# Tensors that are made from a rule, and plain copies.

- op : zeros
  doc : A tensor of zeros.
  args : (IntArray shape, DataType dtype = DataType::FLOAT32, Place place = {})
  output : Tensor(out)
  invoke : full(shape, 0, dtype, place)
  traits : ForwardOnlyTrait

- op : ones
  doc : A tensor of ones.
  args : (IntArray shape, DataType dtype = DataType::FLOAT32, Place place = {})
  output : Tensor(out)
  invoke : full(shape, 1, dtype, place)
  traits : ForwardOnlyTrait

- op : empty
  doc : A tensor that is meant to be overwritten. It holds zeros, so that a run never depends on old memory.
  args : (IntArray shape, DataType dtype = DataType::FLOAT32, Place place = {})
  output : Tensor(out)
  invoke : full(shape, 0, dtype, place)
  traits : ForwardOnlyTrait

- op : zeros_like
  doc : Zeros in the shape of x, and by default in its dtype.
  args : (Tensor x, DataType dtype = DataType::UNDEFINED, Place place = {})
  output : Tensor(out)
  invoke : full_like(x, 0, dtype, place)
  traits : ForwardOnlyTrait
  function : zeros_like(x, dtype, name)

- op : ones_like
  doc : Ones in the shape of x, and by default in its dtype.
  args : (Tensor x, DataType dtype = DataType::UNDEFINED, Place place = {})
  output : Tensor(out)
  invoke : full_like(x, 1, dtype, place)
  traits : ForwardOnlyTrait
  function : ones_like(x, dtype, name)

- op : empty_like
  doc : A tensor like x that is meant to be overwritten. It holds zeros.
  args : (Tensor x, DataType dtype = DataType::UNDEFINED, Place place = {})
  output : Tensor(out)
  invoke : full_like(x, 0, dtype, place)
  traits : ForwardOnlyTrait
  function : empty_like(x, dtype, name)

- op : full_
  doc : Fill `output`, which must have this shape, with one value.
  args : (Tensor output, IntArray shape, Scalar(double) value, DataType dtype = DataType::FLOAT32, Place place = {})
  output : Tensor(out)
  infer_meta :
    func : CreateInferMeta
    param : [shape, dtype]
  kernel :
    func : full
    param : [value]
    data_type : dtype
    backend : place > output
  inplace : (output -> out)
  traits : ForwardOnlyTrait
  samples :
    - {output : [2, 3], shape : [2, 3], value : 1.5}

- op : full_with_tensor
  doc : A tensor filled with the one element of `value`.
  args : (Tensor value, IntArray shape, DataType dtype = DataType::FLOAT32)
  output : Tensor(out)
  composite : full_with_tensor(value, shape, dtype)

- op : full_batch_size_like
  doc : A tensor filled with one value, whose size on axis output_dim_idx is that of `input` on axis input_dim_idx.
  args : (Tensor input, int[] shape, DataType dtype, Scalar(double) value, int input_dim_idx, int output_dim_idx,
    Place place = {})
  output : Tensor(out)
  composite : full_batch_size_like(input, shape, dtype, value, input_dim_idx, output_dim_idx, place)
  traits : ForwardOnlyTrait

- op : assign_value
  doc : A tensor of the listed values, which are in row-major order.
  args : (int[] shape, DataType dtype, Scalar[] values, Place place = {})
  output : Tensor(out)
  infer_meta :
    func : AssignValueInferMeta
    param : [shape, dtype, values]
  kernel :
    func : assign_value
    param : [values]
    data_type : dtype
    backend : place
  traits : ForwardOnlyTrait
  samples :
    - {shape : [2], dtype : float32, values : [1.5, 2]}

- op : assign_value_
  doc : Overwrite `output`, which must have this shape, with the listed values.
  args : (Tensor output, int[] shape, DataType dtype, Scalar[] values, Place place = {})
  output : Tensor(out)
  infer_meta :
    func : AssignValueInferMeta
    param : [shape, dtype, values]
  kernel :
    func : assign_value
    param : [values]
    data_type : dtype
    backend : place > output
  inplace : (output -> out)
  traits : ForwardOnlyTrait
  samples :
    - {output : [2], shape : [2], dtype : float32, values : [1.5, 2]}

- op : logspace
  doc : The powers of `base` whose `num` exponents are evenly spaced from `start` to `stop`, both included.
  args : (Scalar start, Scalar stop, Scalar(int64_t) num, Scalar base = 10.0, DataType dtype = DataType::UNDEFINED,
    Place place = {})
  output : Tensor(out)
  composite : logspace(start, stop, num, base, dtype, place)
  traits : ForwardOnlyTrait
  function : logspace(start, stop, num, base, dtype, name)

- op : tril_indices
  doc : The rows, and under them the columns, of a matrix's elements on and below the diagonal `offset`.
  args : (int rows, int cols, int offset, DataType dtype, Place place = {})
  output : Tensor(out)
  infer_meta :
    func : TriangleIndicesInferMeta
    param : [rows, cols, offset, true, dtype]
  kernel :
    func : triangle_indices
    param : [rows, cols, offset, true]
    data_type : dtype
    backend : place
  traits : ForwardOnlyTrait

- op : triu_indices
  doc : The rows, and under them the columns, of a matrix's elements on and above the diagonal `offset`.
  args : (int row, int col, int offset, DataType dtype, Place place = {})
  output : Tensor(out)
  infer_meta :
    func : TriangleIndicesInferMeta
    param : [row, col, offset, false, dtype]
  kernel :
    func : triangle_indices
    param : [row, col, offset, false]
    data_type : dtype
    backend : place
  traits : ForwardOnlyTrait

- op : sequence_mask
  doc : For each length in x, a row of max_len flags that are set below it. A negative max_len means the longest.
  args : (Tensor x, Scalar(int) max_len, DataType out_dtype)
  output : Tensor(y)
  composite : sequence_mask(x, max_len, out_dtype)
  traits : ForwardOnlyTrait

- op : shape64
  doc : The same as `shape`.
  args : (Tensor input)
  output : Tensor(out)
  invoke : shape(input)
  traits : ForwardOnlyTrait

- op : is_empty
  doc : One bool, set if x has no elements.
  args : (Tensor x)
  output : Tensor(out)
  composite : is_empty(x)
  traits : ForwardOnlyTrait
  method : is_empty

# Copies

- op : share_data
  doc : A tensor on the memory of x, through which no gradient flows.
  args : (Tensor x)
  output : Tensor(out)
  composite : share_data(x)
  traits : ForwardOnlyTrait

- op : depend
  doc : A copy of x. Programs keep reads and writes in order by themselves, so `dep` changes nothing.
  args : (Tensor x, Tensor[] dep)
  output : Tensor(out)
  invoke : assign(x)

- op : copy_to
  doc : A copy of x at `place`. Whatever `blocking` says, only a copy to the CPU waits.
  args : (Tensor x, Place place, bool blocking)
  output : Tensor(out)
  composite : copy_to(x, place)

- op : memcpy_d2h
  doc : A copy of x in host memory, whether dst_place_type asks for plain (0) or pinned (1). A program just copies x.
  args : (Tensor x, int dst_place_type)
  require : 0 <= dst_place_type <= 1
  output : Tensor(out)
  composite : copy_across(x, true)
  traits : NoKernelsTrait

- op : memcpy_h2d
  doc : A copy of x on the default device, whichever kind dst_place_type names. A program just copies x.
  args : (Tensor x, int dst_place_type)
  require : 0 <= dst_place_type <= 3
  output : Tensor(out)
  composite : copy_across(x, false)
