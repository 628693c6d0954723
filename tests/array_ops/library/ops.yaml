- op : standardize
  args : (Tensor x, Tensor gain, float epsilon = 1e-5)
  output : Tensor(out), Tensor(spread)
  kernel :
    func : standardize
  optional : gain
  inplace : (x -> out)
  backward : auto
  samples :
    - {x : [3, 5], gain : [5]}

- op : masked_log_sum
  args : (Tensor x, Tensor mask, bool stop = true)
  output : Tensor(out)
  kernel :
    func : masked_log_sum
  backward : auto
  samples :
    - {x : [2, 2], mask : {shape : [2, 2], values : [1, 0, 1, 1], dtype : bool}}

- op : guarded
  args : (Tensor x)
  output : Tensor(softplus), Tensor(entropy), Tensor(length)
  kernel :
    func : guarded
  backward : auto

- op : guarded_power
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  kernel :
    func : guarded_power
  backward : auto

- op : row_shares
  args : (Tensor x)
  output : Tensor(out)
  kernel :
    func : row_shares
  backward : auto

- op : lookup
  args : (Tensor ids, Tensor table)
  output : Tensor(out)
  kernel :
    func : lookup
  backward : auto

- op : quantize
  args : (Tensor x)
  output : Tensor(levels), Tensor(scale)
  kernel :
    func : quantize
  traits : ForwardOnlyTrait

- op : rounded
  args : (Tensor x)
  output : Tensor(out)
  kernel :
    func : rounded
  backward : auto
  samples :
    - {x : [5]}

- op : mix
  args : (Tensor[] xs, Tensor weight)
  output : Tensor(total), Tensor[](rests)
  kernel :
    func : mix
  backward : auto

- op : same
  args : (Tensor x)
  output : Tensor(out), Tensor(turned), Tensor(first)
  kernel :
    func : same
  backward : auto

- op : shrink
  args : (Tensor x, float rate = 1.0, float decay = 0.0)
  output : Tensor(out)
  kernel :
    func : shrink
  inplace : (x -> out)
  backward : auto

- op : upright
  args : (Tensor x)
  output : Tensor(out)
  kernel :
    func : upright
  backward : auto

- op : head
  args : (Tensor x)
  output : Tensor(top), Tensor(total)
  kernel :
    func : head
  backward : auto

- op : positives
  args : (Tensor x)
  output : Tensor(out)
  kernel :
    func : positives
  backward : auto

- op : exchange_
  args : (Tensor a, Tensor b)
  output : Tensor(a_out), Tensor(b_out)
  kernel :
    func : exchange
  inplace : (a -> a_out), (b -> b_out)

- op : factored_
  args : (Tensor param, Tensor grad, Tensor rows, Tensor learning_rate, float beta = 0.5)
  output : Tensor(param_out), Tensor(rows_out)
  kernel :
    func : factored
    data_type : param
  scalars : learning_rate
  inplace : (param -> param_out), (rows -> rows_out)
  samples :
    - {param : [3, 4], grad : [3, 4], rows : {shape : [3], range : [0, 1]}}

- op : project
  args : (Tensor x, Tensor weight)
  output : Tensor(out)
  kernel :
    func : project
  amp : white
  backward : project_grad
  samples :
    - {x : [3, 4], weight : [4, 2]}

- op : unit_rows
  args : (Tensor x, float epsilon = 1e-6)
  output : Tensor(out)
  infer_meta :
    func : UnchangedInferMeta
    param : [x]
  kernel :
    func : unit_rows
