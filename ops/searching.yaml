# Searches, counts, sets and order statistics.

- op : searchsorted
  doc : Where each value would go in a sorted sequence, ahead of its equals or with `right` behind them. There is one
    sequence, or one for each row of values. NaN ranks above every number.
  args : (Tensor sorted_sequence, Tensor values, bool out_int32 = false, bool right = false)
  output : Tensor(out)
  infer_meta :
    func : SearchsortedInferMeta
    param : [sorted_sequence, values, out_int32]
  kernel :
    func : searchsorted
    param : [sorted_sequence, values, right]
  traits : ForwardOnlyTrait
  amp : none

- op : bincount
  doc : How often each number from 0 on occurs in x, or the sum of its weights, in at least `minlength` bins.
  args : (Tensor x, Tensor weights, Scalar(int) minlength = 0)
  output : Tensor(out)
  infer_meta :
    func : BincountInferMeta
  kernel :
    func : bincount
    data_type : x
  optional : weights
  traits : ForwardOnlyTrait
  amp : none
  method : bincount
  samples :
    - {x : {values : [1, 0, 1], dtype : int64}, weights : [3]}

- op : histogram
  doc : How many elements, or how much weight, lie in each of `bins` equal parts of [min, max]. If the two are equal,
    it spans the elements. With `density`, the result integrates to one.
  args : (Tensor input, Tensor weight, int64_t bins = 100, float min = 0.0, float max = 0.0, bool density = false)
  require : 0 < bins <= 2147483647, min <= max
  output : Tensor(out)
  infer_meta :
    func : HistogramInferMeta
  kernel :
    func : histogram
    data_type : input
  optional : weight
  traits : ForwardOnlyTrait
  amp : none
  method : histogram(input, bins, min, max, weight, density, name)

- op : unique
  doc : The distinct elements, or slices along `axis`, in rising order. The flags ask for where each first occurs, for
    the place of each original among them, and for their counts. No NaN equals another.
  args : (Tensor x, bool return_index, bool return_inverse, bool return_counts, int[] axis,
    DataType dtype = DataType::INT64)
  output : Tensor(out), Tensor(indices), Tensor(inverse), Tensor(counts)
  composite : unique(x, return_index, return_inverse, return_counts, axis, dtype)
  optional : indices, inverse, counts
  traits : ForwardOnlyTrait

- op : unique_consecutive
  doc : The first of each run of equal elements, or of equal slices along `axis`. The flags ask for the run that each
    original is in, and for the runs' lengths.
  args : (Tensor x, bool return_inverse = false, bool return_counts = false, int[] axis = {},
    DataType dtype = DataType::INT64)
  output : Tensor(out), Tensor(index), Tensor(counts)
  composite : unique_consecutive(x, return_inverse, return_counts, axis, dtype)
  optional : index, counts
  traits : ForwardOnlyTrait

- op : mode
  doc : The most frequent element along `axis`, or the smallest of those, and the last position that it has.
  args : (Tensor x, int axis = -1, bool keepdim = false)
  output : Tensor(out), Tensor(indices)
  kernel :
    func : mode
  backward : mode_grad
  method : mode

- backward_op : mode_grad
  forward : mode (Tensor x, int axis, bool keepdim) -> Tensor(out), Tensor(indices)
  args : (Tensor x, Tensor indices, Tensor out_grad, int axis, bool keepdim)
  output : Tensor(x_grad)
  composite : mode_grad(x, indices, out_grad, axis, keepdim)
  no_need_buffer : x

- op : median
  doc : The median over `axis`, or NaN if there is one. Of two middle elements it is the mean ("avg") or the lower
    ("min"). `medians` has the position of the lower, and for "avg" that of the upper beside it.
  args : (Tensor x, IntArray axis = {}, bool keepdim = true, str mode = "avg")
  require : mode in {"avg", "min"}
  output : Tensor(out), Tensor(medians)
  kernel :
    func : median
    param : [x, axis, keepdim, mode, false]
  backward : median_grad

- backward_op : median_grad
  forward : median (Tensor x, IntArray axis, bool keepdim, str mode) -> Tensor(out), Tensor(medians)
  args : (Tensor x, Tensor medians, Tensor out_grad, IntArray axis, str mode)
  output : Tensor(x_grad)
  kernel :
    func : median_grad
  backward : auto

- op : nanmedian
  doc : The same as `median` of the elements that are not NaN. Where there are none, it is NaN at position -1.
  args : (Tensor x, IntArray axis = {}, bool keepdim = true, str mode = "avg")
  require : mode in {"avg", "min"}
  output : Tensor(out), Tensor(medians)
  kernel :
    func : median
    param : [x, axis, keepdim, mode, true]
  backward : nanmedian_grad

- backward_op : nanmedian_grad
  forward : nanmedian (Tensor x, IntArray axis, bool keepdim, str mode) -> Tensor(out), Tensor(medians)
  args : (Tensor x, Tensor medians, Tensor out_grad, IntArray axis, str mode)
  output : Tensor(x_grad)
  invoke : median_grad(x, medians, out_grad, axis, mode)

- op : nansum
  doc : The sum of the elements that are not NaN. If `dtype` is given, they are cast to it first.
  args : (Tensor x, IntArray axis = {}, DataType dtype = DataType::UNDEFINED, bool keepdim = false)
  output : Tensor(out)
  infer_meta :
    func : SumInferMeta
  kernel :
    func : nansum
  backward : auto
  amp : black
  method : nansum(x, axis = None, dtype, keepdim, name)

- op : nanmean
  doc : The mean of the elements that are not NaN.
  args : (Tensor x, IntArray axis = {}, bool keepdim = false)
  output : Tensor(out)
  infer_meta :
    func : ReduceInferMeta
  kernel :
    func : nanmean
  backward : auto
  amp : black
  method : nanmean(x, axis = None, keepdim, name)
