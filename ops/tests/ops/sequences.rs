use mxrs_ops::{Array, random};
use mxrs_storage::DType;

use crate::common::*;

#[test]
fn an_embedding_takes_indices_of_any_type_and_clips_them() {
    let weight = cast(&counting(&[3, 2]), DType::F16);
    for dtype in [DType::I8, DType::I32, DType::I64, DType::F16, DType::F32] {
        let rows = call("Embedding input_dim=3 output_dim=2", &[&cast(&vector(&[-1.0, 1.0, 5.0]), dtype), &weight]);
        assert_eq!((rows.dtype(), read(&rows)), (DType::F16, vec![0.0, 1.0, 2.0, 3.0, 4.0, 5.0]));
    }
}

#[test]
fn a_large_embeddings_gradient_counts_each_row() {
    let (rows, width) = (700, 100);
    let indices: Vec<_> = (0..1000).map(|at| (at * 3 % rows) as f64).collect();
    let (op, inputs) = (parse("Embedding input_dim=700 output_dim=100"), [vector(&indices), full(&[rows, width], 0.0)]);
    let gradients = backward(&op, &inputs, &forward(&op, &inputs).unwrap(), &[full(&[1000, width], 1.0)]).unwrap();
    let count = |at: usize| indices.iter().filter(|&&index| index as usize == at / width).count() as f64;
    assert_eq!(read(gradients[1].as_ref().unwrap()), (0..rows * width).map(count).collect::<Vec<_>>());
}

#[test]
fn sequences_are_masked_picked_and_reversed_by_their_lengths() {
    let (x, lengths) = (counting(&[3, 3]), cast(&vector(&[2.0, 0.0, 3.0]), DType::I32));
    let cases: [(&str, &[f64]); 5] = [
        ("SequenceMask value=-1", &[0.0, -1.0, 2.0, 3.0, -1.0, 5.0, -1.0, -1.0, 8.0]),
        ("SequenceMask axis=1", &[0.0, 1.0, 0.0, 0.0, 0.0, 0.0, 6.0, 7.0, 8.0]),
        ("SequenceLast", &[3.0, 0.0, 8.0]),
        ("SequenceLast axis=1", &[1.0, 0.0, 8.0]),
        ("SequenceReverse", &[3.0, 1.0, 8.0, 0.0, 4.0, 5.0, 6.0, 7.0, 2.0]),
    ];
    for (text, expected) in cases {
        assert_eq!(read(&call(&format!("{text} use_sequence_length=True"), &[&x, &lengths])), expected, "{text}");
    }
}

#[test]
fn a_length_that_the_data_cannot_have_is_an_error() {
    for (length, message) in [(4.0, "is 4 for item 1, but there is room for only 3"), (-1.0, "is -1 for item 1")] {
        let last = call("SequenceLast use_sequence_length=True", &[&counting(&[3, 2]), &vector(&[1.0, length])]);
        let error = last.wait().unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}

/// With equal scores for three symbols, each alignment of three steps has a probability of 1/27.
#[test]
fn ctc_counts_alignments_and_gives_zero_without_one() {
    let labels = array(&[0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 1.0, 2.0, 0.0, 1.0, 1.0, 0.0, 1.0, 1.0, 2.0], &[5, 3]);
    let (op, inputs) = (parse("CTCLoss"), [full(&[3, 5, 3], 1000.0), labels]);
    let expected = [1.0, 6.0, 5.0, 1.0, 27.0].map(|alignments: f64| (27.0 / alignments).ln());
    assert_close("losses", &read(&forward(&op, &inputs).unwrap()[0]), &expected, 1e-12);
    assert!(slope(&op, &inputs).chunks(15).all(|step| step[12..] == [0.0; 3]));
}

#[test]
fn ctc_refuses_a_label_outside_the_alphabet() {
    for (text, symbol) in [("CTCLoss", 3.0), ("CTCLoss", -1.0), ("CTCLoss blank_label=last", 2.0)] {
        let loss = call(text, &[&full(&[4, 1, 3], 0.0), &array(&[1.0, symbol], &[1, 2])]);
        let error = loss.wait().unwrap_err().to_string();
        assert!(error.contains(&format!("the label of item 0 holds {symbol}")), "{error}");
    }
}

/// With no weights and large biases, each step adds one to the cell state.
#[test]
fn an_lstm_clips_its_state_and_a_nan_only_if_asked() {
    let parameters = vector(&[[0.0; 8], [50.0; 8]].concat());
    let inputs = [full(&[2, 3, 1], 0.0), parameters, full(&[1, 0, 1], 0.0), array(&[0.0, 2.0, f64::NAN], &[1, 3, 1])];
    let last_cell = |options: &str| {
        let text = "RNN mode=lstm state_size=1 num_layers=1 state_outputs=True lstm_state_clip_min=-5";
        format!("{:?}", read(&forward(&parse(&format!("{text} {options}")), &inputs).unwrap()[2]))
    };
    assert_eq!(last_cell("lstm_state_clip_max=3"), "[2.0, 3.0, NaN]");
    assert_eq!(last_cell("lstm_state_clip_max=3 lstm_state_clip_nan=True"), "[2.0, 3.0, -4.0]");
}

/// Both layers pass their input on as it is.
#[test]
fn recurrent_dropout_is_between_layers_and_only_in_training() {
    let _random = own_random_numbers();
    random::seed(1);
    let op = parse("RNN mode=rnn_relu state_size=1 num_layers=2 p=0.75");
    let inputs = [full(&[20, 50, 1], 1.0), vector(&[1.0, 0.0, 1.0, 0.0, 0.0, 0.0, 0.0, 0.0]), full(&[2, 50, 1], 0.0)];
    let [trained, predicted] = [true, false].map(|training| read(&forward(&op.in_mode(training), &inputs).unwrap()[0]));
    let count = |value: f64| trained.iter().filter(|&&y| y == value).count();
    assert!(count(0.0) + count(4.0) == 1000 && (200..300).contains(&count(4.0)), "{trained:?}");
    assert_eq!(predicted, [1.0; 1000]);
}

#[test]
fn a_recurrent_layer_names_what_it_cannot_take() {
    let refused =
        |options: &str| try_parse(&format!("RNN state_size=2 num_layers=1 {options}")).unwrap_err().to_string();
    assert!(refused("mode=gru projection_size=1").contains("only an LSTM"));
    assert!(refused("mode=lstm lstm_state_clip_min=0").contains("must be given together"));
    let inputs = [full(&[3, 2, 3], 0.0), full(&[14], 0.0), full(&[1, 3, 2], 0.0)];
    let error = forward(&parse("RNN mode=rnn_tanh state_size=2 num_layers=1"), &inputs).unwrap_err().to_string();
    assert!(error.contains("its state must have shape (1, 2, 2), not (1, 3, 2)"), "{error}");
}

/// Two steps of one item, with two heads of one feature. Each head has its query, key and value side by side.
#[test]
fn attention_reads_each_heads_own_projections() {
    let projections = counting(&[2, 1, 6]);
    let scores = call("_contrib_interleaved_matmul_selfatt_qk heads=2", &[&projections]);
    assert_eq!(read(&scores), [0.0, 0.0, 6.0, 42.0, 12.0, 30.0, 36.0, 90.0]);
    let attention = array(&[1.0, 0.0, 0.0, 1.0, 0.0, 1.0, 1.0, 1.0], &[2, 2, 2]);
    let values = call("_contrib_interleaved_matmul_selfatt_valatt heads=2", &[&projections, &attention]);
    assert_eq!(read(&values), [2.0, 11.0, 8.0, 16.0]);
}

/// It is linear in the data, so the gradient times the data is the head times the output.
#[test]
fn region_aligning_takes_its_gradient_back_to_the_data() {
    let regions = array(&[1.0, 0.3, -0.7, 3.1, 2.9, 0.0, 1.0, 1.0, 9.0, 1.5, 1.0, 2.0, 0.0, 3.0, 4.0], &[3, 5]);
    let inputs = [scattered(&[2, 4, 5, 4], 0), regions];
    let dot = |a: &Array, b: &Array| read(a).iter().zip(read(b)).map(|(a, b)| a * b).sum::<f64>();
    for options in ["sample_ratio=-1", "sample_ratio=2 position_sensitive=True aligned=True"] {
        let op = parse(&format!("_contrib_ROIAlign pooled_size=(2,2) spatial_scale=1 {options}"));
        let outputs = forward(&op, &inputs).unwrap();
        let head = [scattered(outputs[0].shape(), 1)];
        let gradient = backward(&op, &inputs, &outputs, &head).unwrap().remove(0).unwrap();
        assert_close(options, &[dot(&gradient, &inputs[0])], &[dot(&head[0], &outputs[0])], 1e-12);
    }
}

#[test]
fn warp_ctc_is_a_softmax_with_the_gradient_of_the_loss() {
    let (scores, labels) = (scattered(&[4, 2, 3], 0), array(&[1.0, 2.0, 2.0, 0.0], &[2, 2]));
    let (op, inputs) = (
        parse("WarpCTC label_length=2 input_length=4"),
        [scores.reshape([8, 3]).unwrap(), labels.reshape([4]).unwrap()],
    );
    assert_eq!(read(&forward(&op, &inputs).unwrap()[0]), read(&call("softmax", &[&scores])));
    assert_eq!(slope(&op, &inputs), slope(&parse("CTCLoss"), &[scores, labels]));
}
