# Collectives

- op : all_reduce
  doc : >
    Combine x over all ranks, element by element. `reduce_type` is 0 for the sum, 1 for the maximum, 2 for the
    minimum, 3 for the product and 4 for the mean. `ring_id` must be 0.
  args : (Tensor x, int ring_id = 0, int reduce_type = 0)
  output : Tensor(out)
  infer_meta :
    func : AllReduceInferMeta
    param : [x, ring_id, reduce_type]
  kernel :
    func : all_reduce
    param : [x, reduce_type]
  inplace : (x -> out)
  traits : ForwardOnlyTrait, SideEffectTrait, InPlaceKernelTrait

- op : barrier
  doc : >
    Wait until every rank has got here, and return x. Ranks that give different texts as `purpose` raise. `ring_id`
    must be 0.
  args : (Tensor x, int ring_id = 0, str purpose = "barrier()")
  output : Tensor(out)
  infer_meta :
    func : BarrierInferMeta
    param : [x, ring_id, purpose]
  kernel :
    func : barrier
    param : [x, purpose]
  traits : ForwardOnlyTrait, SideEffectTrait

- op : broadcast
  doc : The x of the rank `root`, on every rank. `ring_id` must be 0.
  args : (Tensor x, int ring_id = 0, int root = 0)
  output : Tensor(out)
  infer_meta :
    func : DistBroadcastInferMeta
    param : [x, ring_id, root]
  kernel :
    func : broadcast
    param : [x, root]
  inplace : (x -> out)
  traits : ForwardOnlyTrait, SideEffectTrait, InPlaceKernelTrait

- op : all_gather
  doc : >
    Every rank's x, joined along the first axis in the order of the ranks. `nranks` is their number, or 0 to look it
    up. `ring_id` must be 0.
  args : (Tensor x, int ring_id = 0, int nranks = 0)
  output : Tensor(out)
  infer_meta :
    func : AllGatherInferMeta
    param : [x, ring_id, nranks]
  kernel :
    func : all_gather
    param : [x]
  traits : ForwardOnlyTrait, SideEffectTrait

- op : reduce
  doc : On the rank `root_id`, what `all_reduce` gives. The other ranks keep their x. `ring_id` must be 0.
  args : (Tensor x, int ring_id = 0, int root_id = 0, int reduce_type = 0)
  output : Tensor(out)
  infer_meta :
    func : DistReduceInferMeta
    param : [x, ring_id, root_id, reduce_type]
  kernel :
    func : reduce_to_root
    param : [x, root_id, reduce_type]
  inplace : (x -> out)
  traits : ForwardOnlyTrait, SideEffectTrait, InPlaceKernelTrait

- op : reduce_scatter
  doc : >
    This rank's share of the first axis of what `all_reduce` gives. `nranks` must be the number of ranks, and `ring_id`
    0.
  args : (Tensor x, int ring_id = 0, int nranks = 1, int reduce_type = 0)
  output : Tensor(out)
  infer_meta :
    func : ReduceScatterInferMeta
    param : [x, ring_id, nranks, reduce_type]
  kernel :
    func : reduce_scatter
    param : [x, reduce_type]
  traits : ForwardOnlyTrait, SideEffectTrait

- op : all_to_all
  doc : >
    Cut the first axis into a share for each rank, send each rank its share, and join those that arrive. `ring_id` must
    be 0.
  args : (Tensor x, int ring_id = 0)
  output : Tensor(out)
  infer_meta :
    func : AllToAllInferMeta
    param : [x, ring_id]
  kernel :
    func : all_to_all
    param : [x]
  traits : ForwardOnlyTrait, SideEffectTrait

- op : c_scatter
  doc : >
    This rank's share of the first axis of the x of the rank `root`. `nranks` is the number of ranks, or 0 to look it
    up. `ring_id` must be 0.
  args : (Tensor x, int ring_id = 0, int root = 0, int nranks = 0, bool use_calc_stream = false)
  output : Tensor(out)
  infer_meta :
    func : DistScatterInferMeta
    param : [x, ring_id, root, nranks]
  kernel :
    func : scatter_from_root
    param : [x, root]
  traits : ForwardOnlyTrait, SideEffectTrait

- op : partial_allgather
  doc : Cut the elements of x into a share for each rank, and take each share from its rank. `ring_id` must be 0.
  args : (Tensor x, int nranks, int rank, int ring_id = 0)
  output : Tensor(out)
  infer_meta :
    func : PartialAllGatherInferMeta
    param : [x, nranks, rank, ring_id]
  kernel :
    func : partial_allgather
    param : [x]
  inplace : (x -> out)
  traits : ForwardOnlyTrait, SideEffectTrait

# For models that are split over the ranks. The flags choose streams in Paddle, and change no result.

- op : c_allreduce_sum
  doc : The sum of x over all ranks. `ring_id` must be 0.
  args : (Tensor x, int ring_id, bool use_calc_stream, bool use_model_parallel)
  output : Tensor(out)
  infer_meta :
    func : AllReduceInferMeta
    param : [x, ring_id, 0]
  kernel :
    func : all_reduce
    param : [x, 0]
  inplace : (x -> out)
  traits : ForwardOnlyTrait, SideEffectTrait, InPlaceKernelTrait

- op : mp_allreduce_sum
  doc : The sum of x over all ranks, for ranks that go on to the same loss, so the gradient passes as it is.
  args : (Tensor x, int ring_id = 0)
  output : Tensor(out)
  infer_meta :
    func : AllReduceInferMeta
    param : [x, ring_id, 0]
  kernel :
    func : all_reduce
    param : [x, 0]
  inplace : (x -> out)
  adjoint : c_identity(out_grad, ring_id, false, false)
  traits : SideEffectTrait, InPlaceKernelTrait

- op : c_identity
  doc : A copy of an x that all ranks have alike and use for parts of one loss, so its gradient is the sum of theirs.
  args : (Tensor x, int ring_id, bool use_calc_stream, bool use_model_parallel)
  output : Tensor(out)
  infer_meta :
    func : AllReduceInferMeta
    param : [x, ring_id, 0]
  kernel :
    func : c_identity
    param : [x]
  inplace : (x -> out)
  adjoint : mp_allreduce_sum(out_grad, ring_id)

- op : c_concat
  doc : Every rank's x, joined along the last axis. `rank` and `nranks` must be the job's, and `ring_id` 0.
  args : (Tensor x, int rank, int nranks, int ring_id, bool use_calc_stream, bool use_model_parallel)
  output : Tensor(out)
  infer_meta :
    func : DistConcatInferMeta
    param : [x, rank, nranks, ring_id]
  kernel :
    func : c_concat
    param : [x]
  adjoint : c_split(out_grad, rank, nranks, ring_id, use_model_parallel)
  traits : SideEffectTrait

- op : c_split
  doc : Share number `rank` of `nranks` of the last axis of x. Its gradient joins those of all ranks.
  args : (Tensor x, int rank = 0, int nranks = 1, int ring_id = 0, bool use_model_parallel = true)
  require : 0 <= rank < nranks
  output : Tensor(out)
  infer_meta :
    func : DistSplitInferMeta
    param : [x, nranks, ring_id]
  kernel :
    func : c_split
    param : [x, rank]
  adjoint : c_concat(out_grad, rank, nranks, ring_id, true, use_model_parallel)
