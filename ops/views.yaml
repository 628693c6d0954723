# Slices, diagonals and other windows on a tensor, and the ops that write through them.

- op : slice
  doc : The view from `starts` up to `ends` on each of `axes`, less the axes decrease_axis, which must be left with
    one element. Bounds are clipped, as in Python. infer_flags changes nothing.
  args : (Tensor input, int64_t[] axes, IntArray starts, IntArray ends, int64_t[] infer_flags = {},
    int64_t[] decrease_axis = {})
  output : Tensor(out)
  composite : unit_slice(input, axes, starts, ends, decrease_axis)
  method : slice(input, axes, starts, ends)

- op : strided_slice
  doc : The view `start:end:stride` on each of `axes`.
  args : (Tensor x, int[] axes, IntArray starts, IntArray ends, IntArray strides)
  output : Tensor(out)
  composite : strided_slice(x, axes, starts, ends, strides)
  method : strided_slice

- op : view_slice
  doc : The view of the rows from begin_idx up to end_idx.
  args : (Tensor input, int64_t begin_idx, int64_t end_idx)
  require : 0 <= begin_idx <= end_idx
  output : Tensor(out)
  composite : view_slice(input, begin_idx, end_idx)

- op : index_select_strided
  doc : The view of one slice along `axis`, which it lacks.
  args : (Tensor x, int64_t index, int axis = 0)
  output : Tensor(out)
  composite : index_select_strided(x, index, axis)

- op : crop
  doc : A copy of the block of this shape that starts at `offsets`. A size of -1 reaches to the end.
  args : (Tensor x, IntArray shape = {}, IntArray offsets = {})
  output : Tensor(out)
  infer_meta :
    func : CropInferMeta
    param : [x, shape, offsets]
  kernel :
    func : crop
    param : [x, offsets]
  backward : crop_grad
  function : crop(x, shape = None, offsets = None, name)
  samples :
    - {x : [4, 5], shape : [2, -1], offsets : [1, 2]}

- backward_op : crop_grad
  forward : crop (Tensor x, IntArray shape, IntArray offsets) -> Tensor(out)
  args : (Tensor x, Tensor out_grad, IntArray offsets)
  output : Tensor(x_grad)
  composite : crop_grad(x, out_grad, offsets)
  no_need_buffer : x

- op : set_value_with_tensor
  doc : x with `values` broadcast into the slices `start:end:step` of `axes`. As `values` sees that part, it lacks
    decrease_axes and then gains none_axes.
  args : (Tensor x, Tensor values, IntArray starts, IntArray ends, IntArray steps, int64_t[] axes,
    int64_t[] decrease_axes, int64_t[] none_axes)
  output : Tensor(out)
  composite : set_value_with_tensor(x, values, starts, ends, steps, axes, decrease_axes, none_axes)
  inplace : (x -> out)
  samples :
    - {x : [3, 5], values : [2], starts : [1], ends : [3], steps : [1], axes : [1],
      decrease_axes : [], none_axes : []}

- op : set_value
  doc : The same as `set_value_with_tensor`, for a tensor of this shape that holds the listed values.
  args : (Tensor x, IntArray starts, IntArray ends, IntArray steps, int64_t[] axes, int64_t[] decrease_axes,
    int64_t[] none_axes, int64_t[] shape, Scalar[] values)
  output : Tensor(out)
  composite : set_value(x, starts, ends, steps, axes, decrease_axes, none_axes, shape, values)
  inplace : (x -> out)

- op : partial_concat
  doc : The `length` columns from start_index on of each matrix, side by side. A negative length reaches to the end.
  args : (Tensor[] x, int start_index = 0, int length = -1)
  output : Tensor(out)
  composite : partial_concat(x, start_index, length)

- op : partial_sum
  doc : The sum of the `length` columns from start_index on of each matrix. A negative length reaches to the end.
  args : (Tensor[] x, int start_index = 0, int length = -1)
  output : Tensor(out)
  composite : partial_sum(x, start_index, length)

# Diagonals

- op : diagonal
  doc : The view of the elements whose index on axis2 exceeds that on axis1 by `offset`, along a new last axis.
  args : (Tensor x, int offset = 0, int axis1 = 0, int axis2 = 1)
  output : Tensor(out)
  infer_meta :
    func : DiagonalInferMeta
  kernel :
    func : diagonal
  view : (x -> out)
  backward : diagonal_grad
  method : diagonal

- backward_op : diagonal_grad
  forward : diagonal (Tensor x, int offset, int axis1, int axis2) -> Tensor(out)
  args : (Tensor x, Tensor out_grad, int offset, int axis1, int axis2)
  output : Tensor(x_grad)
  composite : diagonal_grad(x, out_grad, offset, axis1, axis2)
  no_need_buffer : x

- op : diag
  doc : The diagonal of a matrix, or the matrix that has a vector on its diagonal and padding_value elsewhere.
  args : (Tensor x, int offset = 0, float padding_value = 0.0)
  output : Tensor(out)
  infer_meta :
    func : DiagInferMeta
    param : [x, offset]
  kernel :
    func : diag
  backward : diag_grad
  method : diag

- backward_op : diag_grad
  forward : diag (Tensor x, int offset, float padding_value) -> Tensor(out)
  args : (Tensor x, Tensor out_grad, int offset)
  output : Tensor(x_grad)
  composite : diag_grad(x, out_grad, offset)
  no_need_buffer : x

- op : fill_diagonal_tensor
  doc : x with y in the place of `diagonal(x, offset, dim1, dim2)`.
  args : (Tensor x, Tensor y, int64_t offset = 0, int dim1 = 0, int dim2 = 1)
  output : Tensor(out)
  infer_meta :
    func : FillDiagonalTensorInferMeta
  kernel :
    func : fill_diagonal_tensor
  inplace : (x -> out)
  backward : fill_diagonal_tensor_grad
  traits : InPlaceKernelTrait
  method : fill_diagonal_tensor, diagonal_scatter(x, y, offset, dim1 as axis1, dim2 as axis2, name)
  samples :
    - {x : [3, 4], y : [3]}

- backward_op : fill_diagonal_tensor_grad
  forward : fill_diagonal_tensor (Tensor x, Tensor y, int64_t offset, int dim1, int dim2) -> Tensor(out)
  args : (Tensor y, Tensor out_grad, int64_t offset, int dim1, int dim2)
  output : Tensor(x_grad), Tensor(y_grad)
  composite : fill_diagonal_tensor_grad(y, out_grad, offset, dim1, dim2, x_grad)
  no_need_buffer : y

- op : fill_diagonal
  doc : x with `value` on its main diagonal, moved along the last axis by `offset`. With `wrap`, the diagonal of a tall
    matrix starts again after a row's gap.
  args : (Tensor x, Scalar value = 0, int offset = 0, bool wrap = false)
  output : Tensor(out)
  infer_meta :
    func : FillDiagonalInferMeta
    param : [x]
  kernel :
    func : fill_diagonal
  inplace : (x -> out)
  adjoint : fill_diagonal(out_grad, 0, offset, wrap)
  traits : InPlaceKernelTrait
  method : fill_diagonal

# Other layouts of the same memory

- op : as_strided
  doc : The view with sizes `dims` that steps through the elements of `input`, in row-major order, by `stride`. It
    starts `offset` bytes on, and must stay among them.
  args : (Tensor input, int64_t[] dims = {}, int64_t[] stride = {}, int64_t offset = 0)
  output : Tensor(out)
  infer_meta :
    func : AsStridedInferMeta
    param : [input, dims, stride, offset]
  kernel :
    func : as_strided
    param : [input, stride, offset]
  view : (input -> out)
  adjoint : add_at_strides(out_grad, input, dims, stride, offset)
  samples :
    - {input : [3, 4], dims : [2, 3], stride : [2, 1]}

- op : add_at_strides
  doc : Zeros in the shape of `like`, with x added where `as_strided` reads.
  args : (Tensor x, Tensor like, int64_t[] dims, int64_t[] stride, int64_t offset)
  output : Tensor(out)
  infer_meta :
    func : AddAtStridesInferMeta
    param : [x, like, dims, stride, offset]
  kernel :
    func : add_at_strides
    param : [x, stride, offset]
    data_type : x
  no_need_buffer : like
  adjoint : as_strided(out_grad, dims, stride, offset)
  role : add_at_strides
  amp : none
  samples :
    - {x : [2, 3], like : [3, 4], dims : [2, 3], stride : [2, 1], offset : 0}

- op : set
  doc : The same as `as_strided` of `source`, with no gradient. In place, x becomes that view.
  args : (Tensor x, Tensor source, int64_t[] dims = {}, int64_t[] stride = {}, int64_t offset = 0)
  output : Tensor(out)
  composite : view_of_source(x, source, dims, stride, offset)
  view : (source -> out)
  inplace : (x -> out)
  traits : ForwardOnlyTrait

- op : tensor_unfold
  doc : The view of every window of `size` elements along `axis`, `step` apart. A new last axis runs through each.
  args : (Tensor input, int64_t axis, int64_t size, int64_t step)
  output : Tensor(out)
  infer_meta :
    func : TensorUnfoldInferMeta
  kernel :
    func : tensor_unfold
  view : (input -> out)
  backward : tensor_unfold_grad
  method : unfold(input as x, axis, size, step, name)

- backward_op : tensor_unfold_grad
  forward : tensor_unfold (Tensor input, int64_t axis, int64_t size, int64_t step) -> Tensor(out)
  args : (Tensor input, Tensor out_grad, int64_t axis, int64_t size, int64_t step)
  output : Tensor(input_grad)
  infer_meta :
    func : TensorUnfoldGradInferMeta
    param : [input, out_grad, axis, size, step]
  kernel :
    func : tensor_unfold_grad
    param : [out_grad, axis, size, step]
    data_type : out_grad
  no_need_buffer : input
  backward : tensor_unfold_double_grad

- backward_op : tensor_unfold_double_grad
  forward : tensor_unfold_grad (Tensor input, Tensor grad_out, int64_t axis, int64_t size, int64_t step) -> Tensor(grad_input)
  args : (Tensor grad_input_grad, int64_t axis, int64_t size, int64_t step)
  output : Tensor(grad_out_grad)
  invoke : tensor_unfold(grad_input_grad, axis, size, step)

- op : view_shape
  doc : The same as `reshape`, but an error where that would copy.
  args : (Tensor input, int64_t[] dims = {})
  output : Tensor(out)
  infer_meta :
    func : ReshapeInferMeta
    param : [input, dims]
  kernel :
    func : view_shape
    param : [input]
  view : (input -> out)
  adjoint : reshape_as(out_grad, input)
  samples :
    - {input : [2, 3], dims : [-1]}

- op : view_dtype
  doc : The same bytes, read as another dtype. If that has another width, the size of the last axis changes.
  args : (Tensor input, DataType dtype)
  output : Tensor(out)
  infer_meta :
    func : ViewDtypeInferMeta
    param : [input, dtype]
  kernel :
    func : view_dtype
    param : [input]
    data_type : input
  view : (input -> out)
  traits : ForwardOnlyTrait

- op : trans_layout
  doc : The same as `transpose`.
  args : (Tensor x, int[] perm)
  output : Tensor(out)
  invoke : transpose(x, perm)

# Rearranged copies

- op : reverse
  doc : The same as `flip`.
  args : (Tensor x, int[] axis)
  output : Tensor(out)
  invoke : flip(x, axis)
  method : reverse

- op : unstack
  doc : Copies of each slice along `axis`. `num` is their count, which a program needs if that size is unknown.
  args : (Tensor x, int axis = 0, int num = 0)
  require : num >= 0
  output : Tensor[](out){num}
  composite : unstack(x, axis, num)

- op : broadcast_tensors
  doc : Copies of the tensors, all broadcast to one shape.
  args : (Tensor[] input)
  output : Tensor[](out){input.size()}
  infer_meta :
    func : BroadcastTensorsInferMeta
  kernel :
    func : broadcast_tensors
  backward : broadcast_tensors_grad
  amp : none
  function : broadcast_tensors

- backward_op : broadcast_tensors_grad
  forward : broadcast_tensors (Tensor[] input) -> Tensor[](out)
  args : (Tensor[] input, Tensor[] out_grad)
  output : Tensor[](input_grad){input.size()}
  composite : broadcast_tensors_grad(input, out_grad)
  no_need_buffer : input

- op : meshgrid
  doc : For each vector, a grid that it runs through along its own axis.
  args : (Tensor[] inputs)
  output : Tensor[](out){inputs.size()}
  composite : meshgrid(inputs)

- op : repeat_interleave
  doc : Each slice along `axis`, `repeats` times in a row.
  args : (Tensor x, int repeats, int axis)
  require : repeats >= 0
  output : Tensor(out)
  composite : repeat_interleave(x, repeats, axis)

- op : repeat_interleave_with_tensor_index
  doc : Each slice along `axis`, as many times in a row as `repeats` says, which has one count or one for each. Giving
    their sum as output_size spares a wait for the device.
  args : (Tensor x, Tensor repeats, int axis, int64_t output_size = -1)
  require : output_size >= -1
  output : Tensor(out)
  composite : repeat_by_counts(x, repeats, axis, output_size)

- op : repeated_positions
  doc : Each position along an axis of `like`, as many times in a row as `counts` says. `total` is their sum, or -1.
  args : (Tensor counts, Tensor like, int axis, int64_t total = -1)
  require : total >= -1
  output : Tensor(out)
  infer_meta :
    func : RepeatedPositionsInferMeta
  kernel :
    func : repeated_positions
    data_type : counts
  no_need_buffer : like
  traits : ForwardOnlyTrait
  amp : none
  samples :
    - {counts : {values : [2, 0, 1], dtype : int64}, like : [3], axis : 0}

- op : put_reduced
  doc : arr with `values` multiplied in ("mul"), or kept if they are larger ("amax") or smaller ("amin"), where
    `take_along_axis` reads. Without include_self, an element that is written to takes no part itself.
  args : (Tensor arr, Tensor indices, Tensor values, int axis, str reduce, bool include_self = true)
  require : reduce in {"mul", "amax", "amin"}
  output : Tensor(out)
  infer_meta :
    func : PutReducedInferMeta
    param : [arr, indices, values, axis]
  kernel :
    func : put_reduced
  backward : put_reduced_grad
  samples :
    - {arr : [3], indices : {values : [2, 2], dtype : int64}, values : [2], axis : 0, reduce : mul}

- backward_op : put_reduced_grad
  forward : put_reduced (Tensor arr, Tensor indices, Tensor values, int axis, str reduce, bool include_self) -> Tensor(out)
  args : (Tensor arr, Tensor indices, Tensor values, Tensor out, Tensor out_grad, int axis, str reduce, bool include_self)
  output : Tensor(arr_grad), Tensor(values_grad)
  composite : put_reduced_grad(arr, indices, values, out, out_grad, axis, reduce, include_self)
