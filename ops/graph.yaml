# Message passing and sampling on graphs. A node that receives no message gets zeros.

- op : segment_pool
  doc : Row i of the result combines the rows of x whose id is i. The ids must not descend.
  args : (Tensor x, Tensor segment_ids, str pooltype = "SUM")
  require : pooltype in {"SUM", "MEAN", "MAX", "MIN"}
  output : Tensor(out)
  infer_meta :
    func : SegmentPoolInferMeta
    param : [x, segment_ids]
  kernel :
    func : segment_pool
  backward : segment_pool_grad
  samples :
    - {x : [3, 2], segment_ids : {values : [0, 0, 2], dtype : int64}}

- backward_op : segment_pool_grad
  forward : segment_pool (Tensor x, Tensor segment_ids, str pooltype) -> Tensor(out)
  args : (Tensor x, Tensor segment_ids, Tensor out, Tensor out_grad, str pooltype)
  output : Tensor(x_grad)
  infer_meta :
    func : SegmentPoolGradInferMeta
  kernel :
    func : segment_pool_grad

- op : send_u_recv
  doc : >-
    Each edge carries its source's row of x to its destination, which combines what it receives. The result has
    out_size rows if that is positive, and otherwise as many as x.
  args : (Tensor x, Tensor src_index, Tensor dst_index, str reduce_op = "SUM", IntArray out_size = {0})
  require : reduce_op in {"SUM", "MEAN", "MAX", "MIN"}
  output : Tensor(out)
  infer_meta :
    func : SendURecvInferMeta
    param : [x, src_index, dst_index, out_size]
  kernel :
    func : send_u_recv
    param : [x, src_index, dst_index, reduce_op]
  backward : send_u_recv_grad
  samples :
    - {x : [3, 2], src_index : &edges {values : [0, 2, 1, 2], dtype : int64}, dst_index : *edges}

- backward_op : send_u_recv_grad
  forward : send_u_recv (Tensor x, Tensor src_index, Tensor dst_index, str reduce_op) -> Tensor(out)
  args : (Tensor x, Tensor src_index, Tensor dst_index, Tensor out, Tensor out_grad, str reduce_op)
  output : Tensor(x_grad)
  infer_meta :
    func : SendURecvGradInferMeta
  kernel :
    func : send_u_recv_grad

- op : send_ue_recv
  doc : send_u_recv, where each edge adds its own row of y to what it carries, or multiplies by it. The rows broadcast.
  args : (Tensor x, Tensor y, Tensor src_index, Tensor dst_index, str message_op = "ADD", str reduce_op = "SUM",
    IntArray out_size = {0})
  require : message_op in {"ADD", "MUL"}, reduce_op in {"SUM", "MEAN", "MAX", "MIN"}
  output : Tensor(out)
  infer_meta :
    func : SendUERecvInferMeta
    param : [x, y, src_index, dst_index, out_size]
  kernel :
    func : send_ue_recv
    param : [x, y, src_index, dst_index, message_op, reduce_op]
  backward : send_ue_recv_grad
  samples :
    - {x : [3, 2], y : [4, 1], src_index : *edges, dst_index : *edges}

- backward_op : send_ue_recv_grad
  forward : send_ue_recv (Tensor x, Tensor y, Tensor src_index, Tensor dst_index, str message_op, str reduce_op)
    -> Tensor(out)
  args : (Tensor x, Tensor y, Tensor src_index, Tensor dst_index, Tensor out, Tensor out_grad, str message_op,
    str reduce_op)
  output : Tensor(x_grad), Tensor(y_grad)
  infer_meta :
    func : SendUERecvGradInferMeta
  kernel :
    func : send_ue_recv_grad

- op : send_uv
  doc : For each edge, the sum or the product of its source's row of x and its destination's row of y. They broadcast.
  args : (Tensor x, Tensor y, Tensor src_index, Tensor dst_index, str message_op = "ADD")
  require : message_op in {"ADD", "MUL"}
  output : Tensor(out)
  kernel :
    func : send_uv
    data_type : x
  backward : auto
  samples :
    - {x : [3, 2], y : [3, 1], src_index : *edges, dst_index : *edges}

# In the samplers, the edges into node i come from the nodes row[colptr[i] : colptr[i + 1]].

- op : graph_sample_neighbors
  doc : >-
    Up to sample_size different edges into each node of x, or all if that is negative: their sources, how many each
    node has, and with return_eids their eids. perm_buffer is working memory that is not needed.
  args : (Tensor row, Tensor colptr, Tensor x, Tensor eids, Tensor perm_buffer, int sample_size, bool return_eids,
    bool flag_perm_buffer)
  output : Tensor(out), Tensor(out_count), Tensor(out_eids)
  infer_meta :
    func : SampleNeighborsInferMeta
    param : [row, colptr, x, eids, return_eids]
  kernel :
    func : graph_sample_neighbors
    param : [row, colptr, x, eids, sample_size]
  optional : eids, perm_buffer, out_eids
  traits : ForwardOnlyTrait, SideEffectTrait, RandomTrait
  samples :
    - {row : *edges, colptr : &columns {values : [0, 3, 3, 4], dtype : int64},
      x : &nodes {values : [2, 0], dtype : int64}, eids : *edges, sample_size : 2, return_eids : true}

- op : weighted_sample_neighbors
  doc : graph_sample_neighbors, where each draw takes one of the remaining edges in proportion to its weight.
  args : (Tensor row, Tensor colptr, Tensor edge_weight, Tensor input_nodes, Tensor eids, int sample_size,
    bool return_eids)
  output : Tensor(out_neighbors), Tensor(out_count), Tensor(out_eids)
  infer_meta :
    func : WeightedSampleNeighborsInferMeta
    param : [row, colptr, edge_weight, input_nodes, eids, return_eids]
  kernel :
    func : weighted_sample_neighbors
    param : [row, colptr, edge_weight, input_nodes, eids, sample_size]
  optional : eids, out_eids
  traits : ForwardOnlyTrait, SideEffectTrait, RandomTrait
  samples :
    - {row : *edges, colptr : *columns, edge_weight : {values : [1, 2, 3, 4], dtype : float32}, input_nodes : *nodes,
      eids : *edges, sample_size : 2, return_eids : true}

- op : graph_khop_sampler
  doc : >-
    Sample edges into x, then into the new nodes that those come from, and so on, once for each of sample_sizes.
    sample_index lists the nodes found, and out_src, out_dst and reindex_x are positions in it.
  args : (Tensor row, Tensor colptr, Tensor x, Tensor eids, int[] sample_sizes, bool return_eids)
  output : Tensor(out_src), Tensor(out_dst), Tensor(sample_index), Tensor(reindex_x), Tensor(out_eids)
  infer_meta :
    func : KhopSamplerInferMeta
    param : [row, colptr, x, eids, sample_sizes, return_eids]
  kernel :
    func : graph_khop_sampler
    param : [row, colptr, x, eids, sample_sizes]
  optional : eids, out_eids
  traits : ForwardOnlyTrait, SideEffectTrait, RandomTrait
  samples :
    - {row : *edges, colptr : *columns, x : *nodes, eids : *edges, sample_sizes : [2, 1], return_eids : true}

- op : reindex_graph
  doc : >-
    Number a sampled graph's nodes from 0: first x, then the other neighbours as they occur. count says how many of
    them each node of x has, and may go through x several times. The hash tables are working memory that is not needed.
  args : (Tensor x, Tensor neighbors, Tensor count, Tensor hashtable_value, Tensor hashtable_index)
  output : Tensor(reindex_src), Tensor(reindex_dst), Tensor(out_nodes)
  infer_meta :
    func : ReindexGraphInferMeta
    param : [x, neighbors, count]
  kernel :
    func : reindex_graph
    param : [x, neighbors, count]
  optional : hashtable_value, hashtable_index
  traits : ForwardOnlyTrait
  samples :
    - {x : *nodes, neighbors : *edges, count : {values : [1, 3], dtype : int32}}
