# Object detection and optical flow. Images are NCHW, and a box is (x1, y1, x2, y2).
# boxes_num and rois_num say how many of the boxes belong to each image. Without them there is one image.

- op : roi_align
  doc : >-
    Cut each box into bins, and average a grid of bilinear samples in each. The grid has sampling_ratio samples a side,
    or about one for each pixel. With `aligned`, the centre of a pixel is at half a unit.
  args : (Tensor x, Tensor boxes, Tensor boxes_num, int pooled_height = 1, int pooled_width = 1,
    float spatial_scale = 1.0, int sampling_ratio = -1, bool aligned = false)
  output : Tensor(out)
  infer_meta :
    func : RoiInferMeta
    param : &pooled [x, boxes, boxes_num, pooled_height, pooled_width]
  kernel :
    func : roi_align
    param : [x, boxes, boxes_num, spatial_scale, sampling_ratio, aligned]
  optional : boxes_num
  no_gradient : boxes
  backward : roi_align_grad
  amp_keep : boxes
  samples : &regions
    - {x : [1, 1, 4, 4], boxes : &boxes {shape : [2, 4], values : [0, 0, 2, 2, 1, 0, 3, 2]}, boxes_num : null}

- backward_op : roi_align_grad
  forward : roi_align (Tensor x, Tensor boxes, Tensor boxes_num, int pooled_height, int pooled_width,
    float spatial_scale, int sampling_ratio, bool aligned) -> Tensor(out)
  args : (Tensor x, Tensor boxes, Tensor boxes_num, Tensor out_grad, int pooled_height, int pooled_width,
    float spatial_scale, int sampling_ratio, bool aligned)
  output : Tensor(x_grad)
  infer_meta :
    func : RoiGradInferMeta
    param : [x, boxes, boxes_num, out_grad, pooled_height, pooled_width]
  kernel :
    func : roi_align_grad
    param : [boxes, boxes_num, out_grad, spatial_scale, sampling_ratio, aligned]
    data_type : out_grad
  optional : boxes_num
  no_need_buffer : x

- op : roi_pool
  doc : Round each box to whole pixels, cut it into bins, and take the maximum of each. An empty bin gives 0.
  args : (Tensor x, Tensor boxes, Tensor boxes_num, int pooled_height = 1, int pooled_width = 1,
    float spatial_scale = 1.0)
  output : Tensor(out), Tensor(arg_max)
  infer_meta :
    func : RoiPoolInferMeta
    param : *pooled
  kernel :
    func : roi_pool
    param : [x, boxes, boxes_num, spatial_scale]
  optional : boxes_num
  intermediate : arg_max
  no_gradient : boxes
  backward : roi_pool_grad
  amp_keep : boxes
  samples : *regions

- backward_op : roi_pool_grad
  forward : roi_pool (Tensor x, Tensor boxes, Tensor boxes_num, int pooled_height, int pooled_width)
    -> Tensor(out), Tensor(arg_max)
  args : (Tensor x, Tensor boxes, Tensor boxes_num, Tensor arg_max, Tensor out_grad, int pooled_height,
    int pooled_width)
  output : Tensor(x_grad)
  infer_meta :
    func : RoiPoolGradInferMeta
    param : [x, boxes, boxes_num, arg_max, out_grad, pooled_height, pooled_width]
  kernel :
    func : roi_pool_grad
    param : [boxes, boxes_num, arg_max, out_grad]
    data_type : out_grad
  optional : boxes_num
  no_need_buffer : x

- op : psroi_pool
  doc : Cut each box into bins, and average each over a channel of its own, for each of output_channels.
  args : (Tensor x, Tensor boxes, Tensor boxes_num, int pooled_height = 1, int pooled_width = 1,
    int output_channels = 1, float spatial_scale = 1.0)
  output : Tensor(out)
  infer_meta :
    func : PsroiPoolInferMeta
    param : [x, boxes, boxes_num, pooled_height, pooled_width, output_channels]
  kernel :
    func : psroi_pool
    param : [x, boxes, boxes_num, spatial_scale]
  optional : boxes_num
  no_gradient : boxes
  backward : psroi_pool_grad
  amp_keep : boxes
  samples : *regions

- backward_op : psroi_pool_grad
  forward : psroi_pool (Tensor x, Tensor boxes, Tensor boxes_num, int pooled_height, int pooled_width,
    int output_channels, float spatial_scale) -> Tensor(out)
  args : (Tensor x, Tensor boxes, Tensor boxes_num, Tensor out_grad, int pooled_height, int pooled_width,
    int output_channels, float spatial_scale)
  output : Tensor(x_grad)
  infer_meta :
    func : PsroiPoolGradInferMeta
    param : [x, boxes, boxes_num, out_grad, pooled_height, pooled_width, output_channels]
  kernel :
    func : psroi_pool_grad
    param : [boxes, boxes_num, out_grad, spatial_scale]
    data_type : out_grad
  optional : boxes_num
  no_need_buffer : x

- op : deformable_conv
  doc : >-
    A convolution whose taps are moved, for each output pixel, by pairs (down, right) in `offset`, and multiplied by
    `mask`. The channels share those in deformable_groups groups. im2col_step does not change the result.
  args : (Tensor x, Tensor offset, Tensor filter, Tensor mask, int[] strides, int[] paddings, int[] dilations,
    int deformable_groups, int groups, int im2col_step)
  output : Tensor(out)
  infer_meta :
    func : DeformableConvInferMeta
    param : [x, offset, filter, mask, strides, paddings, dilations, deformable_groups, groups]
  kernel :
    func : deformable_conv
    param : [x, offset, filter, mask, strides, paddings, dilations, groups]
  optional : mask
  backward : deformable_conv_grad
  amp : white
  amp_keep : offset, mask
  samples :
    - {x : [1, 2, 3, 3], offset : [1, 8, 2, 2], filter : [3, 2, 2, 2], mask : [1, 4, 2, 2], strides : [1, 1],
      paddings : [0, 0], dilations : [1, 1], deformable_groups : 1, groups : 1, im2col_step : 1}

- backward_op : deformable_conv_grad
  forward : deformable_conv (Tensor x, Tensor offset, Tensor filter, Tensor mask, int[] strides, int[] paddings,
    int[] dilations, int deformable_groups, int groups) -> Tensor(out)
  args : (Tensor x, Tensor offset, Tensor filter, Tensor mask, Tensor out_grad, int[] strides, int[] paddings,
    int[] dilations, int deformable_groups, int groups)
  output : Tensor(x_grad), Tensor(offset_grad), Tensor(filter_grad), Tensor(mask_grad)
  infer_meta :
    func : DeformableConvGradInferMeta
    param : [x, offset, filter, mask, out_grad, strides, paddings, dilations, deformable_groups, groups]
  kernel :
    func : deformable_conv_grad
    param : [x, offset, filter, mask, out_grad, strides, paddings, dilations, groups]
  optional : mask

- op : correlation
  doc : >-
    The mean product of a patch of input1 with a displaced patch of input2, with a channel for each displacement. The
    patches are stride1 apart, and the displacements stride2.
  args : (Tensor input1, Tensor input2, int pad_size, int kernel_size, int max_displacement, int stride1, int stride2,
    int corr_type_multiply = 1)
  require : corr_type_multiply == 1
  output : Tensor(out)
  infer_meta :
    func : CorrelationInferMeta
  kernel :
    func : correlation
    param : [input1, input2, pad_size, kernel_size, max_displacement, stride1, stride2]
  backward : correlation_grad
  samples :
    - {input1 : [1, 2, 3, 3], input2 : [1, 2, 3, 3], pad_size : 1, kernel_size : 1, max_displacement : 1, stride1 : 1,
      stride2 : 1}

- backward_op : correlation_grad
  forward : correlation (Tensor input1, Tensor input2, int pad_size, int kernel_size, int max_displacement, int stride1,
    int stride2) -> Tensor(out)
  args : (Tensor input1, Tensor input2, Tensor out_grad, int pad_size, int kernel_size, int max_displacement,
    int stride1, int stride2)
  output : Tensor(input1_grad), Tensor(input2_grad)
  infer_meta :
    func : CorrelationGradInferMeta
  kernel :
    func : correlation_grad

- op : box_coder
  doc : >-
    Encode each target box against each prior, or decode deltas whose priors repeat along `axis`. The deltas are in
    units of prior_box_var or of `variance`.
  args : (Tensor prior_box, Tensor prior_box_var, Tensor target_box, str code_type = "encode_center_size",
    bool box_normalized = true, int axis = 0, float[] variance = {})
  require : code_type in {"encode_center_size", "decode_center_size"}, axis in {0, 1}
  output : Tensor(output_box)
  kernel :
    func : box_coder
  optional : prior_box_var
  traits : ForwardOnlyTrait
  amp : float32
  samples :
    - {prior_box : *boxes, prior_box_var : null, target_box : *boxes}

- op : box_clip
  doc : Clip [images, boxes, 4], or one image's boxes, to the images. A row of im_info is a height, a width and a scale.
  args : (Tensor input, Tensor im_info)
  output : Tensor(output)
  kernel :
    func : box_clip
    data_type : input
  traits : ForwardOnlyTrait
  amp : float32
  samples :
    - {input : *boxes, im_info : {shape : [1, 3], values : [4, 2, 1]}}

- op : prior_box
  doc : The prior boxes of SSD for each cell of `input`, as fractions of `image`, and their variances.
  args : (Tensor input, Tensor image, float[] min_sizes, float[] max_sizes = {}, float[] aspect_ratios = {},
    float[] variances = {}, bool flip = true, bool clip = true, float step_w = 0.0, float step_h = 0.0,
    float offset = 0.5, bool min_max_aspect_ratios_order = false)
  require : step_w >= 0, step_h >= 0
  output : Tensor(out), Tensor(var)
  kernel :
    func : prior_box
    data_type : input
  traits : ForwardOnlyTrait
  amp : float32
  samples :
    - {input : [1, 1, 2, 3], image : [1, 1, 8, 9], min_sizes : [2], variances : [1, 1, 1, 1]}

- op : yolo_box
  doc : The boxes in pixels and the classes' scores that YOLOv3 predicts. Those below conf_thresh are zeros.
  args : (Tensor x, Tensor img_size, int[] anchors = {}, int class_num = 1, float conf_thresh = 0.01,
    int downsample_ratio = 32, bool clip_bbox = true, float scale_x_y = 1.0, bool iou_aware = false,
    float iou_aware_factor = 0.5)
  require : class_num > 0, downsample_ratio > 0, 0 <= iou_aware_factor <= 1
  output : Tensor(boxes), Tensor(scores)
  kernel :
    func : yolo_box
    data_type : x
  traits : ForwardOnlyTrait
  amp : float32
  samples :
    - {x : [1, 6, 2, 2], img_size : {shape : [1, 2], values : [64, 64], dtype : int32}, anchors : [9, 20]}

- op : yolo_loss
  doc : YOLOv3's loss for each image. A true box is its centre and its size, as fractions of the image.
  args : (Tensor x, Tensor gt_box, Tensor gt_label, Tensor gt_score, int[] anchors = {}, int[] anchor_mask = {},
    int class_num = 1, float ignore_thresh = 0.7, int downsample_ratio = 32, bool use_label_smooth = true,
    float scale_x_y = 1.0)
  require : class_num > 0, downsample_ratio > 0
  output : Tensor(loss)
  kernel :
    func : yolo_loss
    data_type : x
  optional : gt_score
  backward : auto
  amp : float32
  samples :
    - {x : [1, 6, 2, 2], gt_box : {shape : [1, 1, 4], range : [0.1, 0.9]}, gt_score : null, anchors : [9, 20],
      gt_label : {shape : [1, 1], values : [0], dtype : int32}, anchor_mask : [0]}

- op : nms
  doc : The positions of the boxes whose IoU with every earlier kept box is at most `threshold`.
  args : (Tensor x, float threshold = 1.0)
  output : Tensor(out)
  infer_meta :
    func : NMSInferMeta
  kernel :
    func : nms
  traits : ForwardOnlyTrait
  amp : float32
  samples :
    - {x : *boxes}

- op : multiclass_nms3
  doc : >-
    nms for each class of each image, on [images, boxes, 4] and [images, classes, boxes], or with rois_num on
    [boxes, classes, 4] and [boxes, classes]. Gives rows of a class, a score and a box, their positions in bboxes, and
    how many each image has.
  args : (Tensor bboxes, Tensor scores, Tensor rois_num, float score_threshold, int nms_top_k, int keep_top_k,
    float nms_threshold = 0.3, bool normalized = true, float nms_eta = 1.0, int background_label = 0)
  output : Tensor(out), Tensor(index), Tensor(nms_rois_num)
  infer_meta :
    func : DetectionsInferMeta
  kernel :
    func : multiclass_nms3
  optional : rois_num
  traits : ForwardOnlyTrait
  amp : float32
  samples :
    - {bboxes : [1, 3, 4], scores : [1, 2, 3], rois_num : null, score_threshold : 0, nms_top_k : 3, keep_top_k : 2}

- op : matrix_nms
  doc : multiclass_nms3, where an overlap lowers a box's score, and post_threshold then drops boxes. The best come first.
  args : (Tensor bboxes, Tensor scores, float score_threshold, int nms_top_k, int keep_top_k,
    float post_threshold = 0.0, bool use_gaussian = false, float gaussian_sigma = 2.0, int background_label = 0,
    bool normalized = true)
  output : Tensor(out), Tensor(index), Tensor(roisnum)
  infer_meta :
    func : MatrixNMSInferMeta
  kernel :
    func : matrix_nms
  traits : ForwardOnlyTrait
  amp : float32
  samples :
    - {bboxes : [1, 3, 4], scores : [1, 2, 3], score_threshold : 0, nms_top_k : 3, keep_top_k : 2}

- op : generate_proposals
  doc : The regions that Faster R-CNN proposes. The best anchors are decoded, clipped, and thinned by size and by nms.
  args : (Tensor scores, Tensor bbox_deltas, Tensor im_shape, Tensor anchors, Tensor variances, int pre_nms_top_n,
    int post_nms_top_n, float nms_thresh, float min_size, float eta, bool pixel_offset = true)
  output : Tensor(rpn_rois), Tensor(rpn_roi_probs), Tensor(rpn_rois_num)
  infer_meta :
    func : GenerateProposalsInferMeta
  kernel :
    func : generate_proposals
  traits : ForwardOnlyTrait
  amp : float32
  samples :
    - {scores : [1, 1, 1, 2], bbox_deltas : [1, 4, 1, 2], im_shape : {shape : [1, 2], values : [9, 9]},
      anchors : *boxes, variances : [2, 4], pre_nms_top_n : 2, post_nms_top_n : 2, nms_thresh : 0.5, min_size : 1,
      eta : 1}

- op : distribute_fpn_proposals
  doc : >-
    Send each box to the level floor(refer_level + log2(sqrt(area) / refer_scale)), or the nearest one. restore_index
    puts the levels' boxes, laid end to end, back in their order.
  args : (Tensor fpn_rois, Tensor rois_num, int min_level, int max_level, int refer_level, int refer_scale,
    bool pixel_offset)
  require : refer_scale > 0
  output : Tensor[](multi_fpn_rois){max_level - min_level + 1},
    Tensor[](multi_level_rois_num){max_level - min_level + 1}, Tensor(restore_index)
  infer_meta :
    func : DistributeFpnProposalsInferMeta
    param : [fpn_rois, rois_num, min_level, max_level]
  kernel :
    func : distribute_fpn_proposals
  optional : rois_num
  traits : ForwardOnlyTrait
  amp : float32
  samples :
    - {fpn_rois : *boxes, rois_num : null, min_level : 2, max_level : 3, refer_level : 2, refer_scale : 1}

- op : collect_fpn_proposals
  doc : The post_nms_topn best boxes of all levels and images, grouped by image, and how many each has.
  args : (Tensor[] multi_level_rois, Tensor[] multi_level_scores, Tensor[] multi_level_rois_num, int post_nms_topn)
  require : post_nms_topn >= 0
  output : Tensor(fpn_rois), Tensor(rois_num)
  infer_meta :
    func : CollectFpnProposalsInferMeta
    param : [multi_level_rois, multi_level_scores, multi_level_rois_num]
  kernel :
    func : collect_fpn_proposals
  optional : multi_level_rois_num
  traits : ForwardOnlyTrait
  amp : float32
  samples :
    - {multi_level_rois : [[2, 4]], multi_level_scores : [[2, 1]], multi_level_rois_num : null, post_nms_topn : 1}

- op : bipartite_match
  doc : >-
    Pair rows and columns greedily by the largest positive element. Gives each column's row, or -1, and that element.
    With "per_prediction", a column that is left takes its best row if that reaches dist_threshold.
  args : (Tensor dist_mat, str match_type = "bipartite", float dist_threshold = 0.5)
  require : match_type in {"bipartite", "per_prediction"}
  output : Tensor(col_to_row_match_indices), Tensor(col_to_row_match_dist)
  infer_meta :
    func : BipartiteMatchInferMeta
    param : [dist_mat]
  kernel :
    func : bipartite_match
  traits : ForwardOnlyTrait
  amp : float32

- op : read_file
  doc : The bytes of a file.
  args : (str filename = "", DataType dtype = DataType::UINT8, Place place = {})
  output : Tensor(out)
  infer_meta :
    func : ReadFileInferMeta
    param : [dtype]
  kernel :
    func : read_file
    param : [filename]
    data_type : DataType::UINT8
    backend : place
  traits : ForwardOnlyTrait, SideEffectTrait, NoKernelsTrait

- op : decode_jpeg
  doc : The image in a JPEG's bytes, as uint8 [channels, height, width]. It needs Pillow.
  args : (Tensor x, str mode = "unchanged", Place place = {})
  require : mode in {"unchanged", "gray", "rgb"}
  output : Tensor(out)
  infer_meta :
    func : DecodeJpegInferMeta
    param : [x, mode]
  kernel :
    func : decode_jpeg
    param : [x, mode]
    backend : place > x
  traits : ForwardOnlyTrait, NoKernelsTrait
