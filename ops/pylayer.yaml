# What a PyLayer leaves in a program.

- op : pylayer
  doc : >
    Copies of `results`. A PyLayer gives the operation its gradient, which goes to `operands` and may read them. That
    is Python's, and is not saved with a program.
  args : (Tensor[] results, Tensor[] operands)
  output : Tensor[](out){results.size()}
  infer_meta :
    func : UnchangedMultiInferMeta
    param : [results]
  kernel :
    func : copies
    param : [results]
    data_type : results
  no_need_buffer : operands
  amp : none
