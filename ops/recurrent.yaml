# Recurrent networks

- op : rnn
  doc : >
    A recurrent network over x of [steps, batch, features]. Each state is [layers * directions, batch, hidden_size],
    and an LSTM has two. `weight_list` holds weight_ih and weight_hh for each layer and direction, and then their
    biases. Past its `sequence_length`, a sequence keeps its states and gives zeros. Dropout comes between the layers,
    and draws from the global generator if `seed` is 0. The dropout state is handed back as it is, and the weights
    decide the input's size.
  args : (Tensor x, Tensor[] pre_state, Tensor[] weight_list, Tensor sequence_length, Tensor dropout_state_in,
    float dropout_prob = 0.0, bool is_bidirec = false, int input_size = 10, int hidden_size = 100, int num_layers = 1,
    str mode = "RNN_TANH", int seed = 0, bool is_test = false)
  require : 0 <= dropout_prob <= 1, num_layers > 0, mode in {"LSTM", "GRU", "RNN_TANH", "RNN_RELU"}
  output : Tensor(out), Tensor(dropout_state_out), Tensor[](state){pre_state.size()}
  composite : rnn(x, pre_state, weight_list, sequence_length, dropout_state_in, dropout_prob, is_bidirec, hidden_size,
    num_layers, mode, seed, is_test)
  optional : sequence_length
  samples :
    - {x : [4, 2, 3], pre_state : [[1, 2, 2], [1, 2, 2]], weight_list : [[8, 3], [8, 2], [8], [8]],
      dropout_state_in : {shape : [0], dtype : uint8}, input_size : 3, hidden_size : 2, mode : LSTM}

- op : cudnn_lstm
  doc : >
    `rnn` in the mode "LSTM", on any device. The weights come from `weight_list`, and `state_out` holds zeros.
  args : (Tensor x, Tensor init_h, Tensor init_c, Tensor w, Tensor[] weight_list, Tensor sequence_length,
    float dropout_prob = 0.0, bool is_bidirec = false, int hidden_size = 100, int num_layers = 1, bool is_test = false,
    int seed = 0)
  output : Tensor(out), Tensor(last_h), Tensor(last_c), Tensor(state_out)
  composite : cudnn_lstm(x, init_h, init_c, w, weight_list, sequence_length, dropout_prob, is_bidirec, hidden_size,
    num_layers, is_test, seed)
  optional : w, weight_list, sequence_length
  samples :
    - {x : [4, 2, 3], init_h : [1, 2, 2], init_c : [1, 2, 2], w : null, hidden_size : 2,
      weight_list : [[8, 3], [8, 2], [8], [8]]}

- op : rnn_layer
  doc : >
    One layer of `rnn` in one direction. Only an LSTM takes `cell`, and `weight_ho`, which projects its hidden state.
    Without `zero_padding`, a step past `sequence_length` gives what the cell makes of the states that are held.
    `reserve` is for the gradient.
  args : (Tensor x, Tensor hidden, Tensor cell, Tensor weight_ih, Tensor weight_hh, Tensor bias_ih, Tensor bias_hh,
    Tensor weight_ho, Tensor sequence_length, str mode, bool is_reverse = false, bool zero_padding = true)
  output : Tensor(out), Tensor(last_hidden), Tensor(last_cell), Tensor(reserve)
  infer_meta :
    func : RnnLayerInferMeta
    param : [x, hidden, cell, weight_ih, weight_hh, bias_ih, bias_hh, weight_ho, sequence_length, mode]
  kernel :
    func : rnn_layer
    data_type : x
  optional : cell, weight_ho, sequence_length, last_cell
  backward : rnn_layer_grad
  samples :
    - {x : [4, 2, 3], hidden : [2, 2], cell : [2, 2], weight_ih : [8, 3], weight_hh : [8, 2], bias_ih : [8],
      bias_hh : [8], mode : LSTM}

- backward_op : rnn_layer_grad
  forward : rnn_layer (Tensor x, Tensor hidden, Tensor cell, Tensor weight_ih, Tensor weight_hh, Tensor bias_ih,
    Tensor bias_hh, Tensor weight_ho, Tensor sequence_length, str mode, bool is_reverse, bool zero_padding)
    -> Tensor(out), Tensor(last_hidden), Tensor(last_cell), Tensor(reserve)
  args : (Tensor x, Tensor weight_ih, Tensor weight_hh, Tensor weight_ho, Tensor sequence_length, Tensor reserve,
    Tensor out_grad, Tensor last_hidden_grad, Tensor last_cell_grad, Tensor reserve_grad, str mode, bool is_reverse,
    bool zero_padding)
  output : Tensor(x_grad), Tensor(hidden_grad), Tensor(cell_grad), Tensor(weight_ih_grad), Tensor(weight_hh_grad),
    Tensor(bias_ih_grad), Tensor(bias_hh_grad), Tensor(weight_ho_grad)
  infer_meta :
    func : RnnLayerGradInferMeta
    param : [x, weight_ih, weight_hh, weight_ho, sequence_length, reserve, out_grad, last_hidden_grad, last_cell_grad,
      reserve_grad, mode]
  kernel :
    func : rnn_layer_grad
    data_type : x
  optional : weight_ho, sequence_length, last_cell_grad, reserve_grad, cell_grad, weight_ho_grad
  backward : auto

- op : gru_unit
  doc : >
    One step of a GRU whose input of [batch, 3 * size] is already projected, for the update gate, the reset gate and
    the candidate. The elements of `weight` are a [size, 2 * size] matrix for the gates and then one for the candidate.
    An activation is 0 for none, 1 for the sigmoid, 2 for tanh or 3 for ReLU. The update gate weighs the candidate, or
    with `origin_mode` the previous state.
  args : (Tensor input, Tensor hidden_prev, Tensor weight, Tensor bias, int activation = 2, int gate_activation = 1,
    bool origin_mode = false)
  require : 0 <= activation <= 3, 0 <= gate_activation <= 3
  output : Tensor(hidden)
  kernel :
    func : gru_unit
  optional : bias
  backward : auto
  samples :
    - {input : [3, 6], hidden_prev : [3, 2], weight : [2, 6], bias : [1, 6]}
