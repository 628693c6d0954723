# Convolution, pooling and padding, beyond the core's ops for images

- op : conv3d
  doc : conv2d for volumes, with filters of [filters, channels / groups, depth, height, width].
  args : (Tensor input, Tensor filter, int[] strides = {1, 1, 1}, int[] paddings = {0, 0, 0},
    str padding_algorithm = "EXPLICIT", int groups = 1, int[] dilations = {1, 1, 1}, str data_format = "NCDHW")
  output : Tensor(out)
  infer_meta :
    func : ConvInferMeta
  kernel :
    func : conv2d
    param : [input, filter, strides, paddings, padding_algorithm, dilations, groups, data_format]
  backward : conv3d_grad
  traits : EpilogueTrait
  samples :
    - {input : [2, 2, 3, 4, 5], filter : [3, 2, 2, 3, 3]}

- backward_op : conv3d_grad
  forward : conv3d (Tensor input, Tensor filter, int[] strides, int[] paddings, str padding_algorithm, int groups,
    int[] dilations, str data_format) -> Tensor(out)
  args : (Tensor input, Tensor filter, Tensor out_grad, int[] strides, int[] paddings, str padding_algorithm,
    int groups, int[] dilations, str data_format)
  output : Tensor(input_grad), Tensor(filter_grad)
  composite : conv2d_grad(input, filter, out_grad, input_grad, filter_grad, strides, paddings, padding_algorithm,
    dilations, groups, data_format)

- op : conv3d_bias
  doc : conv3d, plus a number for each filter, in one pass. A program shows the convolution and the sum as two ops.
  args : (Tensor input, Tensor filter, Tensor bias, int[] strides = {1, 1, 1}, int[] paddings = {0, 0, 0},
    str padding_algorithm = "EXPLICIT", int[] dilations = {1, 1, 1}, int groups = 1, str data_format = "NCDHW")
  output : Tensor(out)
  infer_meta :
    func : ConvBiasInferMeta
  kernel :
    func : conv2d_bias
  composite : conv2d_bias(input, filter, bias, strides, paddings, padding_algorithm, dilations, groups, data_format)
  backward : conv3d_bias_grad
  traits : DecomposableTrait
  samples :
    - {input : [2, 2, 3, 4, 5], filter : [3, 2, 2, 3, 3], bias : [3]}

- backward_op : conv3d_bias_grad
  forward : conv3d_bias (Tensor input, Tensor filter, Tensor bias, int[] strides, int[] paddings, str padding_algorithm,
    int[] dilations, int groups, str data_format) -> Tensor(out)
  args : (Tensor input, Tensor filter, Tensor bias, Tensor out_grad, int[] strides, int[] paddings,
    str padding_algorithm, int[] dilations, int groups, str data_format)
  output : Tensor(input_grad), Tensor(filter_grad), Tensor(bias_grad)
  infer_meta :
    func : ConvBiasGradInferMeta
  kernel :
    func : conv2d_bias_grad
  composite : conv2d_bias_grad(input, filter, out_grad, input_grad, filter_grad, bias_grad, strides, paddings,
    padding_algorithm, dilations, groups, data_format)
  no_need_buffer : bias

- op : conv3d_transpose
  doc : conv2d_transpose for volumes. data_format says only whether the channels come first or last.
  args : (Tensor x, Tensor filter, int[] strides = {1, 1, 1}, int[] paddings = {0, 0, 0}, int[] output_padding = {},
    int[] output_size = {}, str padding_algorithm = "EXPLICIT", int groups = 1, int[] dilations = {1, 1, 1},
    str data_format = "NCHW")
  output : Tensor(out)
  infer_meta :
    func : ConvTransposeInferMeta
  kernel :
    func : conv2d_transpose
  backward : conv3d_transpose_grad
  samples :
    - {x : [2, 2, 2, 3, 3], filter : [2, 3, 2, 3, 3]}

- backward_op : conv3d_transpose_grad
  forward : conv3d_transpose (Tensor x, Tensor filter, int[] strides, int[] paddings, int[] output_padding,
    int[] output_size, str padding_algorithm, int groups, int[] dilations, str data_format) -> Tensor(out)
  args : (Tensor x, Tensor filter, Tensor out_grad, int[] strides, int[] paddings, str padding_algorithm, int groups,
    int[] dilations, str data_format)
  output : Tensor(x_grad), Tensor(filter_grad)
  composite : conv2d_transpose_grad(x, filter, out_grad, x_grad, filter_grad, strides, paddings, padding_algorithm,
    groups, dilations, data_format)

- op : conv2d_transpose_bias
  doc : conv2d_transpose, plus a number for each channel of the result.
  args : (Tensor x, Tensor filter, Tensor bias, int[] strides = {1, 1}, int[] paddings = {0, 0},
    int[] output_padding = {}, IntArray output_size = {}, str padding_algorithm = "EXPLICIT", int groups = 1,
    int[] dilations = {1, 1}, str data_format = "NCHW")
  output : Tensor(out)
  composite : conv2d_transpose_bias(x, filter, bias, strides, paddings, output_padding, output_size, padding_algorithm,
    groups, dilations, data_format)
  optional : bias
  samples :
    - {x : [2, 2, 3, 3], filter : [2, 3, 2, 3], bias : [3]}

- op : depthwise_conv2d
  doc : conv2d, which is depthwise when there are as many groups as channels.
  args : (Tensor input, Tensor filter, int[] strides = {1, 1}, int[] paddings = {0, 0},
    str padding_algorithm = "EXPLICIT", int groups = 1, int[] dilations = {1, 1}, str data_format = "NCHW")
  output : Tensor(out)
  invoke : conv2d(input, filter, strides, paddings, padding_algorithm, dilations, groups, data_format)
  samples :
    - {input : [2, 3, 4, 5], filter : [3, 1, 3, 3], groups : 3}

- op : depthwise_conv2d_transpose
  doc : conv2d_transpose, which is depthwise when there are as many groups as channels.
  args : (Tensor x, Tensor filter, int[] strides = {1, 1}, int[] paddings = {0, 0}, int[] output_padding = {},
    IntArray output_size = {}, str padding_algorithm = "EXPLICIT", int groups = 1, int[] dilations = {1, 1},
    str data_format = "NCHW")
  output : Tensor(out)
  invoke : conv2d_transpose(x, filter, strides, paddings, output_padding, output_size, padding_algorithm, groups,
    dilations, data_format)
  samples :
    - {x : [2, 3, 4, 5], filter : [3, 1, 3, 3], groups : 3}

- op : pool3d
  doc : pool2d for volumes.
  args : (Tensor x, int[] kernel_size, int[] strides = {1, 1, 1}, int[] paddings = {0, 0, 0}, bool ceil_mode = false,
    bool exclusive = true, str data_format = "NCDHW", str pooling_type = "max", bool global_pooling = false,
    bool adaptive = false, str padding_algorithm = "EXPLICIT", double divisor = 0)
  output : Tensor(out), Tensor(mask)
  infer_meta :
    func : PoolInferMeta
  kernel :
    func : pool2d
  optional : mask
  intermediate : mask
  backward : pool3d_grad
  samples :
    - {x : [2, 2, 3, 4, 5], kernel_size : [2, 2, 2]}

- backward_op : pool3d_grad
  forward : pool3d (Tensor x, int[] kernel_size, int[] strides, int[] paddings, bool ceil_mode, bool exclusive,
    str data_format, str pooling_type, bool global_pooling, bool adaptive, str padding_algorithm, double divisor) ->
    Tensor(out), Tensor(mask)
  args : (Tensor x, Tensor mask, Tensor out_grad, int[] kernel_size, int[] strides, int[] paddings, bool ceil_mode,
    bool exclusive, str data_format, str pooling_type, bool global_pooling, bool adaptive, str padding_algorithm,
    double divisor)
  output : Tensor(x_grad)
  invoke : pool2d_spread(x, mask, out_grad, kernel_size, strides, paddings, ceil_mode, exclusive, data_format,
    pooling_type, global_pooling, adaptive, padding_algorithm, divisor)
  optional : mask
  no_need_buffer : x

- op : max_pool3d_with_index
  doc : The maximum of each window of a volume, and where it lies, as (layer * height + row) * width + column.
  args : (Tensor x, int[] kernel_size, int[] strides = {1, 1, 1}, int[] paddings = {0, 0, 0},
    bool global_pooling = false, bool adaptive = false, bool ceil_mode = false, str padding_algorithm = "EXPLICIT",
    str data_format = "NCDHW")
  output : Tensor(out), Tensor(mask)
  infer_meta :
    func : MaxPoolWithIndexInferMeta
  kernel :
    func : max_pool2d_with_index
  backward : max_pool3d_with_index_grad
  samples :
    - {x : [2, 2, 3, 4, 5], kernel_size : [2, 2, 2]}

- backward_op : max_pool3d_with_index_grad
  forward : max_pool3d_with_index (Tensor x, int[] kernel_size, int[] strides, int[] paddings, bool global_pooling,
    bool adaptive, bool ceil_mode, str padding_algorithm, str data_format) -> Tensor(out), Tensor(mask)
  args : (Tensor x, Tensor mask, Tensor out_grad, int[] kernel_size, int[] strides, int[] paddings, bool global_pooling,
    bool adaptive, bool ceil_mode, str padding_algorithm, str data_format)
  output : Tensor(x_grad)
  composite : max_pool2d_with_index_grad(x, mask, out_grad, kernel_size, strides, paddings, global_pooling, adaptive,
    ceil_mode, padding_algorithm, data_format)
  no_need_buffer : x

- op : lp_pool2d
  doc : >
    The sum of each window's elements to the power norm_type, to the power 1 / norm_type. Infinity gives the maximum.
    Padding adds nothing to a sum, so `exclusive` and pooling_type change nothing.
  args : (Tensor x, IntArray kernel_size, int[] strides = {1, 1}, int[] paddings = {0, 0}, bool ceil_mode = false,
    bool exclusive = true, str data_format = "NCHW", str pooling_type = "", bool global_pooling = false,
    bool adaptive = false, str padding_algorithm = "EXPLICIT", float norm_type = 0.0f)
  require : norm_type != 0, pooling_type in {"", "lp"}
  output : Tensor(out)
  composite : lp_pool2d(x, kernel_size, strides, paddings, ceil_mode, data_format, global_pooling, adaptive,
    padding_algorithm, norm_type)
  samples :
    - {x : [2, 2, 4, 5], kernel_size : [2, 2], norm_type : 2}

- op : fractional_max_pool
  doc : >
    The maxima, and their places, of windows of an image or a volume that step unevenly so as to give output_size
    (Graham, 2014). u is one float32 from 0 to 1, which picks the steps. With a kernel_size of 0 the windows only touch.
  args : (Tensor x, Tensor u, int[] output_size, int[] kernel_size)
  output : Tensor(out), Tensor(mask)
  infer_meta :
    func : FractionalPoolInferMeta
  kernel :
    func : fractional_max_pool
    data_type : x
  backward : fractional_max_pool_grad
  no_gradient : u
  amp_keep : u
  samples :
    - {x : [2, 2, 5, 7], u : {shape : [], range : [0.1, 0.9], dtype : float32}, output_size : [2, 3], kernel_size : [0, 0]}

- backward_op : fractional_max_pool_grad
  forward : fractional_max_pool (Tensor x, Tensor u, int[] output_size, int[] kernel_size) -> Tensor(out), Tensor(mask)
  args : (Tensor x, Tensor mask, Tensor out_grad, int[] output_size)
  output : Tensor(x_grad)
  composite : fractional_max_pool_grad(x, mask, out_grad, output_size)
  no_need_buffer : x

- op : fractional_max_pool2d
  doc : fractional_max_pool of images. A random_u of 0 is drawn anew on each call. The mask is always returned.
  args : (Tensor x, int[] output_size, int[] kernel_size = {0, 0}, float random_u = 0.0, bool return_mask = true)
  require : 0 <= random_u < 1
  output : Tensor(out), Tensor(mask)
  composite : fractional_max_pool(x, output_size, kernel_size, random_u)
  samples :
    - {x : [2, 2, 5, 7], output_size : [2, 3], random_u : 0.3}

- op : fractional_max_pool3d
  doc : fractional_max_pool2d for volumes.
  args : (Tensor x, int[] output_size, int[] kernel_size = {0, 0, 0}, float random_u = 0.0, bool return_mask = true)
  require : 0 <= random_u < 1
  output : Tensor(out), Tensor(mask)
  composite : fractional_max_pool(x, output_size, kernel_size, random_u)
  samples :
    - {x : [2, 2, 3, 5, 7], output_size : [2, 2, 3], random_u : 0.3}

- op : unpool
  doc : >
    Images of zeros that hold x at the places that a max pooling's mask names. They have output_size, or if that is
    empty or zeros the least size that pools to the size of x.
  args : (Tensor x, Tensor indices, int[] ksize, int[] strides, int[] padding, IntArray output_size, str data_format)
  require : data_format == "NCHW"
  output : Tensor(out)
  infer_meta :
    func : UnpoolInferMeta
    param : [x, indices, ksize, strides, padding, output_size]
  kernel :
    func : unpool
    param : [x, indices]
    data_type : x
  backward : unpool_grad
  samples :
    - x : [1, 1, 2, 2]
      indices : {shape : [1, 1, 2, 2], values : [0, 3, 9, 14], dtype : int32}
      ksize : [2, 2]
      strides : [2, 2]
      padding : [0, 0]
      output_size : []
      data_format : NCHW

- backward_op : unpool_grad
  forward : unpool (Tensor x, Tensor indices, int[] ksize, int[] strides, int[] padding, IntArray output_size,
    str data_format) -> Tensor(out)
  args : (Tensor indices, Tensor out_grad)
  output : Tensor(x_grad)
  composite : unpool_grad(indices, out_grad)

- op : unpool3d
  doc : unpool for volumes.
  args : (Tensor x, Tensor indices, int[] ksize, int[] strides = {1, 1, 1}, int[] paddings = {0, 0, 0},
    int[] output_size = {0, 0, 0}, str data_format = "NCDHW")
  require : data_format == "NCDHW"
  output : Tensor(out)
  infer_meta :
    func : UnpoolInferMeta
    param : [x, indices, ksize, strides, paddings, output_size]
  kernel :
    func : unpool
    param : [x, indices]
    data_type : x
  backward : unpool3d_grad
  samples :
    - {x : [1, 1, 1, 1, 2], indices : {shape : [1, 1, 1, 1, 2], values : [0, 3], dtype : int32}, ksize : [2, 2, 2]}

- backward_op : unpool3d_grad
  forward : unpool3d (Tensor x, Tensor indices, int[] ksize, int[] strides, int[] paddings, int[] output_size,
    str data_format) -> Tensor(out)
  args : (Tensor indices, Tensor out_grad)
  output : Tensor(x_grad)
  composite : unpool_grad(indices, out_grad)

- op : pad3d
  doc : Volumes widened by [left, right, top, bottom, front, back], in one of the modes of `pad`.
  args : (Tensor x, IntArray paddings, str mode = "constant", float pad_value = 0.0, str data_format = "NCDHW")
  require : data_format in {"NCDHW", "NDHWC"}
  output : Tensor(out)
  composite : pad3d(x, paddings, mode, pad_value, data_format)
  samples :
    - {x : [2, 2, 2, 3, 3], paddings : [1, 0, 2, 1, 0, 1]}
