# Interpolation, and sampling at the points of a grid

- op : resample
  doc : >
    x with one to three spatial axes resized by "nearest", "linear" or "cubic" interpolation. The result has `size`, or
    if that is empty each size times its scale, rounded down. A scale other than 0 also sets the step between samples.
    With align_mode 1, linear samples start at the first pixel, where otherwise the edges of the two images meet.
  args : (Tensor x, IntArray size, Scalar scale_d = 0, Scalar scale_h = 0, Scalar scale_w = 0, str method = "nearest",
    bool align_corners = false, int align_mode = 0, bool antialias = false, bool channels_last = false)
  require : method in {"nearest", "linear", "cubic"}, align_mode in {0, 1}
  output : Tensor(out)
  infer_meta :
    func : ResampleInferMeta
  kernel :
    func : resample
  adjoint : resample_transpose(out_grad, x, size, scale_d, scale_h, scale_w, method, align_corners, align_mode,
    antialias, channels_last)
  samples :
    - {x : [2, 3, 4, 5], size : [6, 3], method : linear}

- op : resample_transpose
  doc : The gradient of resample's input, given that of its result. Only the shape of x is read.
  args : (Tensor grad, Tensor x, IntArray size, Scalar scale_d = 0, Scalar scale_h = 0, Scalar scale_w = 0,
    str method = "nearest", bool align_corners = false, int align_mode = 0, bool antialias = false,
    bool channels_last = false)
  require : method in {"nearest", "linear", "cubic"}, align_mode in {0, 1}
  output : Tensor(out)
  infer_meta :
    func : ResampleTransposeInferMeta
  kernel :
    func : resample_transpose
  no_need_buffer : x
  adjoint : resample(out_grad, size, scale_d, scale_h, scale_w, method, align_corners, align_mode, antialias,
    channels_last)
  samples :
    - {grad : [2, 3, 6, 3], x : [2, 3, 4, 5], size : [6, 3], method : linear}

- &interp
  op : nearest_interp
  doc : >
    `resample` by interp_method, to the first of these that is given: size_tensor, out_size, the sizes times
    scale_tensor or `scale`, and out_d, out_h and out_w. The five ops that end in _interp differ only in name.
  args : (Tensor x, Tensor out_size, Tensor[] size_tensor, Tensor scale_tensor, str data_format = "NCHW", int out_d = 0,
    int out_h = 0, int out_w = 0, float[] scale = {}, str interp_method = "bilinear", bool align_corners = true,
    int align_mode = 1)
  output : Tensor(output)
  composite : interp(x, out_size, size_tensor, scale_tensor, data_format, out_d, out_h, out_w, scale,
    interp_method, align_corners, align_mode)
  optional : out_size, size_tensor, scale_tensor
  samples :
    - {x : [2, 3, 4, 5], out_size : null, size_tensor : null, scale_tensor : null, out_h : 6, out_w : 3}

- op : linear_interp
  <<: *interp

- op : bilinear_interp
  <<: *interp

- op : bicubic_interp
  <<: *interp

- op : trilinear_interp
  <<: *interp

- op : grid_sample
  doc : >
    Images [N, C, H, W] read at the points (x, y) of grid [N, h, w, 2], or volumes at the points (x, y, z). -1 and 1 are
    the centres of the outer pixels with align_corners, and otherwise their outer edges. Beyond them lie "zeros", the
    "border" pixels, or a "reflection".
  args : (Tensor x, Tensor grid, str mode = "bilinear", str padding_mode = "zeros", bool align_corners = true)
  require : mode in {"bilinear", "nearest"}, padding_mode in {"zeros", "border", "reflection"}
  output : Tensor(out)
  infer_meta :
    func : GridSampleInferMeta
    param : [x, grid]
  kernel :
    func : grid_sample
  backward : grid_sample_grad
  functional : grid_sample
  samples :
    - {x : [2, 3, 4, 5], grid : [2, 3, 2, 2]}

- backward_op : grid_sample_grad
  forward : grid_sample (Tensor x, Tensor grid, str mode, str padding_mode, bool align_corners) -> Tensor(out)
  args : (Tensor x, Tensor grid, Tensor out_grad, str mode, str padding_mode, bool align_corners)
  output : Tensor(x_grad), Tensor(grid_grad)
  infer_meta :
    func : GridSampleGradInferMeta
    param : [x, grid, out_grad]
  kernel :
    func : grid_sample_grad
