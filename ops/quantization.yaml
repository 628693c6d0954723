# Fake quantisation: floats that hold whole numbers of steps, where a scale is 2 ** (bit_length - 1) - 1 steps.
# round_type 0 rounds ties to even and admits one more step below zero. 1 rounds ties away from zero.
# The ops that also dequantise pass the gradient straight through.

- op : fake_quantize_abs_max
  doc : x in steps of its largest magnitude, and that scale.
  args : (Tensor x, int bit_length = 8, int round_type = 1)
  require : &rounding 2 <= bit_length <= 16, round_type in {0, 1}
  output : Tensor(out), Tensor(out_scale)
  kernel :
    func : fake_quantize_abs_max
  traits : ForwardOnlyTrait

- op : fake_quantize_dequantize_abs_max
  doc : x rounded to steps of its largest magnitude, and that scale.
  args : (Tensor x, int bit_length = 8, int round_type = 1)
  require : *rounding
  output : Tensor(out), Tensor(out_scale)
  kernel :
    func : fake_quantize_dequantize_abs_max
  backward : fake_quantize_dequantize_abs_max_grad

- backward_op : fake_quantize_dequantize_abs_max_grad
  forward : fake_quantize_dequantize_abs_max (Tensor x) -> Tensor(out), Tensor(out_scale)
  args : (Tensor out_grad)
  output : Tensor(x_grad)
  invoke : assign(out_grad)

- op : fake_channel_wise_quantize_abs_max
  doc : Each slice of x along quant_axis in steps of its own largest magnitude, and those scales.
  args : (Tensor x, int bit_length = 8, int round_type = 1, int quant_axis = 0, bool is_test = false)
  require : 2 <= bit_length <= 16, round_type in {0, 1}, is_test == false
  output : Tensor(out), Tensor(out_scale)
  kernel :
    func : fake_channel_wise_quantize_abs_max
    param : [x, bit_length, round_type, quant_axis]
  traits : ForwardOnlyTrait

- op : fake_channel_wise_quantize_dequantize_abs_max
  doc : Each slice of x along quant_axis rounded to steps of its own largest magnitude, and those scales.
  args : (Tensor x, int bit_length = 8, int round_type = 1, int quant_axis = 0)
  require : *rounding
  output : Tensor(out), Tensor(out_scale)
  kernel :
    func : fake_channel_wise_quantize_dequantize_abs_max
  backward : fake_channel_wise_quantize_dequantize_abs_max_grad

- backward_op : fake_channel_wise_quantize_dequantize_abs_max_grad
  forward : fake_channel_wise_quantize_dequantize_abs_max (Tensor x) -> Tensor(out), Tensor(out_scale)
  args : (Tensor out_grad)
  output : Tensor(x_grad)
  invoke : assign(out_grad)

- op : fake_quantize_range_abs_max
  doc : >-
    x in steps of in_scale, or in training of its own largest magnitude if that is larger. out_scales is then a window
    of zeros with that magnitude at iter % window_size.
  args : (Tensor x, Tensor in_scale, Tensor iter, int window_size = 10000, int bit_length = 8, bool is_test = false,
    int round_type = 1)
  require : window_size > 0, 2 <= bit_length <= 16, round_type in {0, 1}
  output : Tensor(out), Tensor(out_scale), Tensor(out_scales)
  kernel :
    func : fake_quantize_range_abs_max
    data_type : x
  optional : iter, out_scales
  inplace : (in_scale -> out_scale)
  traits : ForwardOnlyTrait
  samples :
    - {x : [3, 2], in_scale : [1], iter : {values : [5], dtype : int64}, window_size : 4}

- op : fake_quantize_moving_average_abs_max
  doc : >-
    x in steps of a moving average of its largest magnitude, which is out_accum / out_state. With is_test the scale is
    in_scale, and the average stays as it is.
  args : &moving (Tensor x, Tensor in_scale, Tensor in_accum, Tensor in_state, float moving_rate = 0.9,
    int bit_length = 8, bool is_test = false, int round_type = 1)
  require : *rounding
  output : Tensor(out), Tensor(out_scale), Tensor(out_state), Tensor(out_accum)
  kernel :
    func : fake_quantize_moving_average_abs_max
    data_type : x
  optional : in_accum, in_state, out_state, out_accum
  inplace : (in_scale -> out_scale)
  traits : ForwardOnlyTrait
  samples : &averages
    - {x : [3, 2], in_scale : [1], in_accum : [1], in_state : [1]}

- op : fake_quantize_dequantize_moving_average_abs_max
  doc : x rounded to the steps of fake_quantize_moving_average_abs_max, and that op's other results.
  args : *moving
  require : *rounding
  output : Tensor(out), Tensor(out_scale), Tensor(out_state), Tensor(out_accum)
  kernel :
    func : fake_quantize_dequantize_moving_average_abs_max
    data_type : x
  optional : in_accum, in_state, out_state, out_accum
  inplace : (in_scale -> out_scale)
  no_gradient : in_scale, in_accum, in_state
  backward : fake_quantize_dequantize_moving_average_abs_max_grad
  samples : *averages

- backward_op : fake_quantize_dequantize_moving_average_abs_max_grad
  forward : fake_quantize_dequantize_moving_average_abs_max (Tensor x, Tensor in_scale, Tensor in_accum,
    Tensor in_state) -> Tensor(out), Tensor(out_scale), Tensor(out_state), Tensor(out_accum)
  args : (Tensor out_grad)
  output : Tensor(x_grad)
  invoke : assign(out_grad)

- op : fake_dequantize_max_abs
  doc : x * scale / max_range, for floats that hold steps.
  args : (Tensor x, Tensor scale, float max_range)
  output : Tensor(out)
  kernel :
    func : dequantize
    data_type : x
  traits : ForwardOnlyTrait
  samples :
    - {x : [3, 2], scale : [1], max_range : 127}

- op : dequantize_abs_max
  doc : x * scale / max_range, for integers. The result has the dtype of scale.
  args : (Tensor x, Tensor scale, float max_range)
  output : Tensor(out)
  kernel :
    func : dequantize
    data_type : scale
  traits : ForwardOnlyTrait
  samples :
    - {x : {shape : [3, 2], dtype : int8}, scale : [1], max_range : 127}

- op : fake_channel_wise_dequantize_max_abs
  doc : >-
    Undo a quantisation by channel. One scale runs along quant_axis. Of two, as after a product of quantised operands,
    the first runs along the axis x_num_col_dims and the second is one number.
  args : (Tensor x, Tensor[] scales, int[] quant_bits = {8}, int quant_axis = 0, int x_num_col_dims = 1)
  output : Tensor(out)
  kernel :
    func : fake_channel_wise_dequantize_max_abs
    data_type : x
  traits : ForwardOnlyTrait
  samples :
    - {x : [3, 2], scales : [[3]]}

- op : dequantize_log
  doc : Look the low seven bits of each int8 up in the 128 magnitudes of dict. The top bit is the sign.
  args : (Tensor x, Tensor dict)
  output : Tensor(out)
  kernel :
    func : dequantize_log
    data_type : dict
  traits : ForwardOnlyTrait
  samples :
    - {x : {shape : [3, 2], dtype : int8}, dict : [128]}

- op : apply_per_channel_scale
  doc : Each column of the matrix x times its own scale.
  args : (Tensor x, Tensor scales)
  output : Tensor(out)
  kernel :
    func : apply_per_channel_scale
    data_type : x
  traits : ForwardOnlyTrait
  samples :
    - {x : [3, 2], scales : [2]}
