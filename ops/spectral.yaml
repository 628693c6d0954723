# Fourier transforms and frames

- op : fft_c2c
  doc : >
    The discrete Fourier transform of complex x along `axes`, or its inverse unless `forward` is set.
    `normalization` names the direction that divides by the number of points, or is "ortho" for its root in both.
  args : (Tensor x, int64_t[] axes, str normalization, bool forward)
  require : normalization in {"backward", "forward", "ortho"}
  output : Tensor(out)
  infer_meta :
    func : FFTC2CInferMeta
    param : [x, axes]
  kernel :
    func : fft_c2c
  backward : fft_c2c_grad
  samples :
    - {x : [3, 6], axes : [1], normalization : backward, forward : true}

- backward_op : fft_c2c_grad
  forward : fft_c2c (Tensor x, int64_t[] axes, str normalization, bool forward) -> Tensor(out)
  args : (Tensor out_grad, int64_t[] axes, str normalization, bool forward)
  output : Tensor(x_grad)
  composite : fft_c2c_grad(out_grad, axes, normalization, forward)

- op : fft_r2c
  doc : >
    `fft_c2c` of real x. With `onesided`, only the first n // 2 + 1 bins along the last of `axes` are kept.
  args : (Tensor x, int64_t[] axes, str normalization, bool forward, bool onesided)
  require : normalization in {"backward", "forward", "ortho"}
  output : Tensor(out)
  infer_meta :
    func : FFTR2CInferMeta
    param : [x, axes, onesided]
  kernel :
    func : fft_r2c
  backward : fft_r2c_grad
  amp : float32
  samples :
    - {x : [3, 6], axes : [1], normalization : backward, forward : true, onesided : true}

- backward_op : fft_r2c_grad
  forward : fft_r2c (Tensor x, int64_t[] axes, str normalization, bool forward, bool onesided) -> Tensor(out)
  args : (Tensor x, Tensor out_grad, int64_t[] axes, str normalization, bool forward, bool onesided)
  output : Tensor(x_grad)
  infer_meta :
    func : FFTR2CGradInferMeta
    param : [x, out_grad, axes, onesided]
  kernel :
    func : fft_r2c_grad
    param : [out_grad, axes, normalization, forward, onesided]
    data_type : out_grad
  no_need_buffer : x
  backward : fft_r2c_double_grad

- backward_op : fft_r2c_double_grad
  forward : fft_r2c_grad (Tensor x, Tensor grad_out, int64_t[] axes, str normalization, bool forward, bool onesided)
    -> Tensor(grad_x)
  args : (Tensor grad_x_grad, int64_t[] axes, str normalization, bool forward, bool onesided)
  output : Tensor(grad_out_grad)
  invoke : fft_r2c(grad_x_grad, axes, normalization, forward, onesided)

- op : fft_c2r
  doc : >
    `fft_c2c` of the Hermitian signal of which x is one side. The result is real, and has `last_dim_size` elements
    along the last of `axes`. For 0 that is 2 * (n - 1), where x has n.
  args : (Tensor x, int64_t[] axes, str normalization, bool forward, int64_t last_dim_size = 0)
  require : normalization in {"backward", "forward", "ortho"}
  output : Tensor(out)
  infer_meta :
    func : FFTC2RInferMeta
    param : [x, axes, last_dim_size]
  kernel :
    func : fft_c2r
    param : [x, axes, normalization, forward]
  backward : fft_c2r_grad
  samples :
    - {x : [3, 4], axes : [1], normalization : backward, forward : false}

- backward_op : fft_c2r_grad
  forward : fft_c2r (Tensor x, int64_t[] axes, str normalization, bool forward, int64_t last_dim_size) -> Tensor(out)
  args : (Tensor x, Tensor out_grad, int64_t[] axes, str normalization, bool forward, int64_t last_dim_size)
  output : Tensor(x_grad)
  infer_meta :
    func : FFTC2RGradInferMeta
    param : [x, out_grad, axes, last_dim_size]
  kernel :
    func : fft_c2r_grad
    param : [out_grad, axes, normalization, forward]
    data_type : out_grad
  no_need_buffer : x
  backward : fft_c2r_double_grad

- backward_op : fft_c2r_double_grad
  forward : fft_c2r_grad (Tensor x, Tensor grad_out, int64_t[] axes, str normalization, bool forward,
    int64_t last_dim_size) -> Tensor(grad_x)
  args : (Tensor grad_x_grad, int64_t[] axes, str normalization, bool forward, int64_t last_dim_size)
  output : Tensor(grad_out_grad)
  invoke : fft_c2r(grad_x_grad, axes, normalization, forward, last_dim_size)

- op : frame
  doc : >
    The frames of x that start every `hop_length` elements. With `axis` -1, [..., time] gives [..., frame_length,
    frames], and with -2 those two axes are swapped. With 0, [time, ...] gives [frames, frame_length, ...].
  args : (Tensor x, int frame_length, int hop_length, int axis = -1)
  output : Tensor(out)
  infer_meta :
    func : FrameInferMeta
    param : [x, frame_length, hop_length, axis]
  kernel :
    func : frame
    param : [x, hop_length, axis]
  backward : frame_grad

- backward_op : frame_grad
  forward : frame (Tensor x, int frame_length, int hop_length, int axis) -> Tensor(out)
  args : (Tensor x, Tensor out_grad, int frame_length, int hop_length, int axis)
  output : Tensor(x_grad)
  infer_meta :
    func : FrameGradInferMeta
    param : [x, out_grad, frame_length, hop_length, axis]
  kernel :
    func : overlap_add
    param : [out_grad, hop_length, axis]
    data_type : out_grad
  no_need_buffer : x
  backward : frame_double_grad

- backward_op : frame_double_grad
  forward : frame_grad (Tensor x, Tensor grad_out, int frame_length, int hop_length, int axis)
    -> Tensor(grad_x)
  args : (Tensor grad_x_grad, int frame_length, int hop_length, int axis)
  output : Tensor(grad_out_grad)
  invoke : frame(grad_x_grad, frame_length, hop_length, axis)

- op : overlap_add
  doc : >
    The sum of the frames x, each `hop_length` after the one before. They lie as `frame` gives them for `axis`.
  args : (Tensor x, int hop_length, int axis = -1)
  output : Tensor(out)
  infer_meta :
    func : OverlapAddInferMeta
  kernel :
    func : overlap_add
  backward : overlap_add_grad

- backward_op : overlap_add_grad
  forward : overlap_add (Tensor x, int hop_length, int axis) -> Tensor(out)
  args : (Tensor x, Tensor out_grad, int hop_length, int axis)
  output : Tensor(x_grad)
  infer_meta :
    func : OverlapAddGradInferMeta
    param : [x, out_grad, hop_length, axis]
  kernel :
    func : frame
    param : [out_grad, hop_length, axis]
    data_type : out_grad
  no_need_buffer : x
  backward : overlap_add_double_grad

- backward_op : overlap_add_double_grad
  forward : overlap_add_grad (Tensor x, Tensor grad_out, int hop_length, int axis)
    -> Tensor(grad_x)
  args : (Tensor grad_x_grad, int hop_length, int axis)
  output : Tensor(grad_out_grad)
  invoke : overlap_add(grad_x_grad, hop_length, axis)

- op : stft
  doc : The spectra of the frames of x, of [batch, time], each times `window`. The result is [batch, bins, frames].
  args : (Tensor x, Tensor window, int n_fft, int hop_length, bool normalized, bool onesided)
  require : n_fft > 0, hop_length > 0
  output : Tensor(out)
  composite : stft(x, window, n_fft, hop_length, normalized, onesided)
