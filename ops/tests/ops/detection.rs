//! Small cases whose answers can be worked out by hand.

use mxrs_base::Result;
use mxrs_ops::{Array, Op};
use mxrs_storage::Context;

fn array(values: &[f64], shape: &[usize]) -> Array {
    Array::from_slice(values, shape, Context::cpu(0)).unwrap()
}

/// Runs `name key=value key=value`.
fn try_call(text: &str, inputs: &[&Array]) -> Result<Vec<Vec<f64>>> {
    let mut words = text.split(' ');
    let op = Op::parse(words.next().unwrap(), words.map(|word| word.split_once('=').unwrap()))?;
    op.invoke(inputs)?.iter().map(Array::to_vec).collect()
}

fn call(text: &str, inputs: &[&Array]) -> Vec<Vec<f64>> {
    try_call(text, inputs).unwrap()
}

/// The first two overlap by a half, and the third is apart.
const BOXES: [[f64; 4]; 3] = [[0.0, 0.0, 0.5, 0.5], [0.0, 0.0, 0.5, 0.25], [0.5, 0.5, 1.0, 1.0]];

fn anchors() -> Array {
    array(BOXES.as_flattened(), &[1, 3, 4])
}

#[test]
fn overlaps_are_shares_of_the_union() {
    assert_eq!(call("_contrib_box_iou", &[&anchors(), &array(&BOXES[0], &[1, 4])]), [[1.0, 0.5, 0.0]]);
}

#[test]
fn suppression_minds_scores_and_classes() {
    let rows = [[0.0, 0.5], [1.0, 0.75], [0.0, f64::NAN]]
        .into_iter()
        .zip(BOXES)
        .map(|(head, rect)| [&head[..], &rect].concat());
    let rows: Vec<_> = rows.collect();
    let kept =
        |options: &str| call(&format!("_contrib_box_nms {options}"), &[&array(&rows.concat(), &[3, 6])]).remove(0);
    assert_eq!(kept("overlap_thresh=0.4"), [&rows[1][..], &[-1.0; 12]].concat());
    assert_eq!(kept("overlap_thresh=0.4 id_index=0"), [&rows[1][..], &rows[0], &[-1.0; 6]].concat());
    assert_eq!(kept("id_index=0 background_id=1 out_format=center")[..7], [0.0, 0.5, 0.25, 0.25, 0.5, 0.5, -1.0]);
}

#[test]
fn matching_takes_the_best_free_pair_each_time() {
    let scores = array(&[0.5, 0.6, 0.1, 0.2, 0.3, 0.4], &[3, 2]);
    assert_eq!(call("_contrib_bipartite_matching threshold=0", &[&scores]), [&[1.0, -1.0, 0.0][..], &[2.0, 0.0]]);
}

#[test]
fn decoding_undoes_encoding() {
    let (object, ones) = ([0.25, 0.0, 0.75, 1.0], array(&[1.0; 3], &[1, 3]));
    let encode = |matched: f64| {
        let (matches, refs) = (array(&[matched; 3], &[1, 3]), array(&object, &[1, 1, 4]));
        try_call(
            "_contrib_box_encode",
            &[&ones, &matches, &anchors(), &refs, &array(&[0.0; 4], &[4]), &array(&[1.0; 4], &[4])],
        )
    };
    let decoded =
        call("_contrib_box_decode format=corner", &[&array(&encode(0.0).unwrap()[0], &[1, 3, 4]), &anchors()]);
    assert!(decoded[0].iter().zip(object.repeat(3)).all(|(actual, expected)| (actual - expected).abs() < 1e-12));
    assert!(encode(1.0).unwrap_err().to_string().contains("matched with box 1, but there are 1 boxes"));
}

#[test]
fn an_ssds_anchors_targets_and_detections() {
    let priors = call("_contrib_MultiBoxPrior sizes=(0.5,)", &[&array(&[0.0; 2], &[1, 1, 1, 2])]);
    assert_eq!(priors, [[0.125, 0.25, 0.375, 0.75, 0.625, 0.25, 0.875, 0.75]]);

    let scores = array(&[0.25, 0.125, 1.0, 0.75, 0.875, 0.0], &[1, 2, 3]);
    let labels = array(&[&[4.0][..], &BOXES[0], &[-1.0; 5]].concat(), &[1, 2, 5]);
    let targets = call("_contrib_MultiBoxTarget negative_mining_ratio=2", &[&anchors(), &labels, &scores]);
    assert_eq!(targets, [vec![0.0; 12], [&[1.0; 4][..], &[0.0; 8]].concat(), vec![5.0, -1.0, 0.0]]);

    let detections = call("_contrib_MultiBoxDetection", &[&scores, &array(&[0.0; 12], &[1, 12]), &anchors()]);
    assert_eq!(detections[0], [&[0.0, 0.875][..], &BOXES[1], &[-1.0, 0.75], &BOXES[0], &[-1.0; 6]].concat());
}

#[test]
fn proposals_come_best_first_and_repeat() {
    let (scores, offsets) = (array(&[0.0, 0.0, 0.25, 0.75], &[1, 2, 1, 2]), array(&[0.0; 8], &[1, 4, 1, 2]));
    let text = "_contrib_Proposal scales=(1,) ratios=(1,) rpn_post_nms_top_n=3 output_score=True";
    let outputs = call(text, &[&scores, &offsets, &array(&[16.0, 32.0, 1.0], &[1, 3])]);
    let (left, right) = ([0.0, 0.0, 0.0, 15.0, 15.0], [0.0, 16.0, 0.0, 31.0, 15.0]);
    assert_eq!(outputs, [[right, left, right].concat(), vec![0.75, 0.25, 0.75]]);
}

fn pool(text: &str, region: [f64; 5]) -> Result<Vec<f64>> {
    let image = array(&(0..16).map(f64::from).collect::<Vec<_>>(), &[1, 1, 4, 4]);
    Ok(try_call(&format!("{text} pooled_size=(1,2) spatial_scale=0.5"), &[&image, &array(&region, &[1, 5])])?.remove(0))
}

#[test]
fn regions_are_pooled_wherever_they_lie() {
    assert_eq!(pool("ROIPooling", [0.0, 0.0, 0.0, 6.0, 2.0]).unwrap(), [5.0, 7.0]);
    assert_eq!(pool("_contrib_ROIAlign", [0.0, 0.0, 0.0, 4.0, 4.0]).unwrap(), [4.5, 5.5]);
    for name in ["ROIPooling", "_contrib_ROIAlign"] {
        assert_eq!(pool(name, [-1.0, 0.0, 0.0, 4.0, 4.0]).unwrap(), [0.0; 2]);
        assert_eq!(pool(name, [0.0, 20.0, 20.0, 1e30, f64::INFINITY]).unwrap(), [0.0; 2]);
        let error = pool(name, [1.0, 0.0, 0.0, 4.0, 4.0]).unwrap_err().to_string();
        assert!(error.contains("region 0 is of image 1, but there are 1 images"), "{error}");
    }
}
