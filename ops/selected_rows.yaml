# Gradients that are stored as rows. An index of -1 marks an unused place.

- op : rows_to_dense
  doc : A tensor of `height` rows, to which `values[i]` is added at `indices[i]` unless that is -1.
  args : (Tensor indices, Tensor values, int64_t height)
  output : Tensor(out)
  infer_meta :
    func : RowsToDenseInferMeta
    param : [indices, values, height]
  kernel :
    func : rows_to_dense
    param : [indices, values]
    data_type : values
  backward : rows_to_dense_grad
  role : rows_to_dense
  amp : none
  samples :
    - {indices : {shape : [3], values : [3, 0, 3], dtype : int64}, values : [3, 2], height : 4}

- backward_op : rows_to_dense_grad
  forward : rows_to_dense (Tensor indices, Tensor values, int64_t height) -> Tensor(out)
  args : (Tensor indices, Tensor out_grad)
  output : Tensor(values_grad)
  composite : rows_to_dense_grad(indices, out_grad)

- op : merge_rows
  doc : >
    The indices in order, with the values of equal ones summed at the first and -1 in place of the others. `round_up`
    adds unused places up to a power of two.
  args : (Tensor indices, Tensor values, bool round_up = false)
  output : Tensor(merged_indices), Tensor(merged_values)
  infer_meta :
    func : MergeRowsInferMeta
    param : [indices, values, round_up]
  kernel :
    func : merge_rows
    param : [indices, values]
    data_type : values
  traits : ForwardOnlyTrait
  role : merge_rows
  amp : none

- op : nonzero_rows
  doc : The position of each element of a vector that is not zero, and -1 for each that is.
  args : (Tensor counts)
  output : Tensor(indices)
  kernel :
    func : nonzero_rows
  traits : ForwardOnlyTrait
  role : nonzero_rows
  samples :
    - {counts : [5]}

- op : take_rows_
  doc : Set `values[i]` to `x[indices[i]]`, or to zeros where the index is -1.
  args : (Tensor values, Tensor x, Tensor indices)
  output : Tensor(values_out)
  infer_meta :
    func : MoveRowsInferMeta
    param : [x, indices, values]
  kernel :
    func : take_rows
    param : [x, indices]
  inplace : (values -> values_out)
  traits : ForwardOnlyTrait

- op : put_rows_
  doc : Set `x[indices[i]]` to `values[i]`, unless the index is -1.
  args : (Tensor x, Tensor indices, Tensor values)
  output : Tensor(out)
  infer_meta :
    func : MoveRowsInferMeta
    param : [x, indices, values]
  kernel :
    func : put_rows
    param : [indices, values]
  inplace : (x -> out)
  traits : ForwardOnlyTrait

- op : merge_selected_rows
  doc : A gradient that is stored as rows, with those in order and each once. A dense tensor is copied.
  args : (Tensor x)
  output : Tensor(out)
  kernel :
    func : copy_dense {dense -> dense}, merge_selected_rows {selected_rows -> selected_rows}
  traits : ForwardOnlyTrait

# Lookups that differ from `embedding` in their gradient or their table

- op : embedding_with_sparse_gradient
  doc : The same as `embedding`, with a gradient that stores only the rows that were looked up.
  args : (Tensor x, Tensor weight, int64_t padding_idx = -1)
  output : Tensor(out)
  infer_meta :
    func : EmbeddingInferMeta
  kernel :
    func : embedding
    data_type : weight
  backward : embedding_sparse_grad

- backward_op : embedding_sparse_grad
  forward : embedding_with_sparse_gradient (Tensor x, Tensor weight, int64_t padding_idx) -> Tensor(out)
  args : (Tensor x, Tensor weight, Tensor out_grad, int64_t padding_idx)
  output : Tensor(weight_grad)
  composite : embedding_sparse_grad(x, weight, out_grad, padding_idx)
  no_need_buffer : weight

- op : embedding_with_scaled_gradient
  doc : The same as `embedding`, with each row's gradient divided by how often x names the row.
  args : (Tensor x, Tensor weight, int64_t padding_idx = -1)
  output : Tensor(out)
  infer_meta :
    func : EmbeddingInferMeta
  kernel :
    func : embedding
    data_type : weight
  backward : embedding_with_scaled_gradient_grad

- backward_op : embedding_with_scaled_gradient_grad
  forward : embedding_with_scaled_gradient (Tensor x, Tensor weight, int64_t padding_idx) -> Tensor(out)
  args : (Tensor x, Tensor weight, Tensor out_grad, int64_t padding_idx)
  output : Tensor(weight_grad)
  composite : embedding_with_scaled_gradient_grad(x, weight, out_grad, padding_idx)
  no_need_buffer : weight

- op : embedding_grad_dense
  doc : The gradient of `embedding` for weight. It is dense, whatever `sparse` says.
  args : (Tensor x, Tensor weight, Tensor out_grad, int64_t padding_idx = -1, bool sparse = false)
  output : Tensor(weight_grad)
  infer_meta :
    func : EmbeddingGradInferMeta
    param : [x, weight, out_grad, padding_idx]
  kernel :
    func : embedding_grad
    param : [x, out_grad, padding_idx]
    data_type : out_grad
  no_need_buffer : weight
  traits : ForwardOnlyTrait
  samples :
    - {x : {shape : [3], values : [3, 0, 3], dtype : int64}, weight : [5, 2], out_grad : [3, 2]}

- op : c_embedding
  doc : >
    A lookup in one part of a table: weight has the rows from `start_index` on, and any other id gives zeros. Unless
    `vocab_size` is -1, the ids must lie below it.
  args : (Tensor weight, Tensor x, int64_t start_index = 0, int64_t vocab_size = -1)
  require : start_index >= 0, vocab_size >= -1
  output : Tensor(out)
  infer_meta :
    func : PartEmbeddingInferMeta
  kernel :
    func : c_embedding
  backward : c_embedding_grad

- backward_op : c_embedding_grad
  forward : c_embedding (Tensor weight, Tensor x, int64_t start_index, int64_t vocab_size) -> Tensor(out)
  args : (Tensor weight, Tensor x, Tensor out_grad, int64_t start_index)
  output : Tensor(weight_grad)
  composite : c_embedding_grad(weight, x, out_grad, start_index)
  no_need_buffer : weight
