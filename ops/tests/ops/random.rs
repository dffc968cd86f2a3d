use mxrs_ops::random;

use crate::common::*;

fn mean_and_variance(values: &[f64]) -> [f64; 2] {
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    [mean, values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / values.len() as f64]
}

fn draw(text: &str) -> Vec<f64> {
    random::seed(7);
    read(&call(text, &[]))
}

#[test]
fn a_seed_fixes_every_draw_and_no_two_draws_are_alike() {
    let _random = own_random_numbers();
    let draws = |seed| {
        random::seed(seed);
        let mut order: Vec<_> = (0..64).map(f64::from).collect();
        random::shuffle(&mut order);
        let drawn =
            ["uniform shape=(64,)", "uniform shape=(64,)", "normal shape=(64,)"].map(|text| read(&call(text, &[])));
        [&drawn[..], &[order, read(&call("Dropout", &[&full(&[64], 1.0)]))]].concat()
    };
    let first = draws(1);
    assert_eq!(first, draws(1));
    assert_ne!(first[0], first[1]);
    first.iter().zip(draws(2)).for_each(|(first, other)| assert_ne!(*first, other));
}

#[test]
fn samplers_have_the_right_moments() {
    let _random = own_random_numbers();
    for dtype in ["float16", "float32", "float64"] {
        let uniform = draw(&format!("uniform shape=(100001,) low=-1 high=2 dtype={dtype}"));
        assert!(uniform.iter().all(|value| (-1.0..2.0).contains(value)));
        assert_close(dtype, &mean_and_variance(&uniform), &[0.5, 0.75], 0.015);
        let normal = draw(&format!("normal shape=(100001,) loc=3 scale=2 dtype={dtype}"));
        assert_close(dtype, &mean_and_variance(&normal), &[3.0, 4.0], 0.02);
        let within_one_deviation = normal.iter().filter(|value| (1.0..5.0).contains(*value)).count();
        assert_close(dtype, &[within_one_deviation as f64 / 1e5], &[0.6827], 0.007);
    }
}

#[test]
fn a_large_draw_does_not_repeat_itself() {
    let _random = own_random_numbers();
    let mut values = draw("uniform shape=(40000,) dtype=float64");
    values.sort_by(f64::total_cmp);
    values.dedup();
    assert!(values.len() > 39_990);
}

#[test]
fn shuffling_reaches_every_order_equally() {
    let _random = own_random_numbers();
    random::seed(7);
    let mut counts = std::collections::BTreeMap::new();
    for _ in 0..6000 {
        let mut items = [0, 1, 2];
        random::shuffle(&mut items);
        *counts.entry(items).or_insert(0.0) += 1.0;
    }
    assert_close("counts", &counts.into_values().collect::<Vec<_>>(), &[1000.0; 6], 0.12);
}

#[test]
fn dropout_keeps_the_mean_and_drops_only_in_training() {
    let (ones, _random) = (full(&[100, 1000], 1.0), own_random_numbers());
    random::seed(7);
    let dropped = read(&call("Dropout p=0.2", &[&ones]));
    assert!(dropped.iter().all(|value| [0.0, 1.25].contains(value)));
    assert_close("moments", &mean_and_variance(&dropped), &[1.0, 0.25], 0.008);
    let outside_training = |text| read(&parse(text).in_mode(false).invoke(&[&ones]).unwrap()[0]);
    assert_eq!(outside_training("Dropout"), read(&ones));
    assert!(outside_training("Dropout p=1 mode=always").iter().all(|&value| value == 0.0));
    let by_row = read(&call("Dropout axes=(1,)", &[&ones]));
    assert!(by_row.chunks(1000).all(|row| row.iter().all(|value| *value == row[0])));
    assert!(by_row.contains(&0.0) && by_row.contains(&2.0));
}

#[test]
fn zipfian_classes_are_distinct_and_mostly_low() {
    let _random = own_random_numbers();
    let drawn = forward(&parse("_sample_unique_zipfian range_max=1000 shape=(3,20)"), &[]).unwrap();
    let (classes, tries) = (read(&drawn[0]), read(&drawn[1]));
    for row in classes.chunks(20) {
        assert!(row.iter().enumerate().all(|(at, class)| (0.0..1000.0).contains(class) && !row[..at].contains(class)));
    }
    assert!(classes.iter().filter(|&&class| class < 100.0).count() > 25 && tries.iter().all(|&count| count >= 20.0));
}
