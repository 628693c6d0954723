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
