//! Good files: those that MXNet and NumPy wrote (see `fixtures/make.py`), and our own.

mod common;

use std::fs;

use common::{ENDINGS, Params, contents, fixture, load_bytes, names, npy, safetensors, saved_bytes};
use mxrs_storage::file::{self, ArrayFile, Kind};
use mxrs_storage::{Context, DType, HostArray, Spec, View};
use proptest::collection::{btree_set, vec};
use proptest::prelude::*;
use proptest::sample::select;

fn floats(array: &HostArray) -> &[f32] {
    array.view().values().unwrap()
}

fn any_array() -> impl Strategy<Value = (Spec, Vec<u8>)> {
    let dtypes = select(DType::ALL).prop_filter("it loads as float32", |&dtype| dtype != DType::BF16);
    (vec(0..4usize, 0..4), dtypes).prop_flat_map(|(shape, dtype)| {
        let spec = Spec::new(shape, dtype).unwrap();
        let bytes = vec(0..=if dtype == DType::Bool { 1 } else { u8::MAX }, spec.bytes());
        (Just(spec), bytes)
    })
}

proptest! {
    #![proptest_config(common::seeded(64))]

    #[test]
    fn arrays_round_trip(
        names in btree_set("[a-z0-2:./é \"\\\\]{0,8}", 0..6).prop_map(Vec::from_iter).prop_shuffle(),
        arrays in vec(any_array(), 5),
    ) {
        let own = |(spec, bytes): &(Spec, Vec<u8>)| View::new(spec, bytes)?.to_owned(Context::default());
        let named: Vec<_> = names.into_iter().zip(arrays.iter().map(|array| own(array).unwrap())).collect();
        let single = [("0".to_owned(), own(&arrays[0]).unwrap())];
        for ending in ENDINGS {
            let saved = if ending == "npy" { &single[..] } else { &named };
            let loaded = load_bytes(&saved_bytes(ending, saved)).unwrap();
            prop_assert_eq!(contents(&loaded), contents(saved), "{}", ending);
        }
    }
}

#[test]
fn every_data_type_goes_from_mxnet_through_every_format() {
    let arrays = file::load(fixture("v2.params")).unwrap();
    assert_eq!(arrays.len(), DType::ALL.iter().filter(|&&dtype| dtype != DType::BF16).count());
    assert_eq!(floats(&arrays[0].1), [0.0, 1.0, 1.0]);
    for ((name, array), &dtype) in arrays.into_iter().zip(DType::ALL) {
        assert_eq!((name, array.spec()), (format!("arg:{dtype}"), &Spec::new([1, 3], dtype).unwrap()));
        let single = [("0".to_owned(), array)];
        for ending in ENDINGS {
            assert_eq!(contents(&load_bytes(&saved_bytes(ending, &single)).unwrap()), contents(&single));
        }
    }
}

#[test]
fn bfloat16_comes_back_from_every_format_as_float32() {
    let values = [1.5, -3e38, 1e-30].map(mxrs_storage::bf16::from_f32);
    let single = [("0".to_owned(), HostArray::from_slice(&values, [3]).unwrap())];
    for ending in ENDINGS {
        assert_eq!(floats(&load_bytes(&saved_bytes(ending, &single)).unwrap()[0].1), values.map(f32::from), "{ending}");
    }
}

#[test]
fn saving_what_was_loaded_gives_the_same_bytes() {
    for name in ["v2.params", "list.params", "plain.npy"] {
        let (path, (_, ending)) = (fixture(name), name.split_once('.').unwrap());
        assert_eq!(saved_bytes(ending, &file::load(&path).unwrap()), fs::read(&path).unwrap(), "{name}");
    }
}

#[test]
fn an_array_file_keeps_every_field() {
    let from_gpu_3 = || Params::of(1).ints(&[Params::V2, 0]).shape(&[1]).ints(&[2, 3, 0]).floats(&[4.0]);
    let stale = Params::of(1).ints(&[Params::V2, 1]).shape(&[0, 1]).shape(&[3, 1]).on_cpu(0).ints(&[6]).shape(&[2]);
    let unwritten = Params::of(1).ints(&[Params::V2, 2]).shape(&[0]).shape(&[2, 2]).on_cpu(0);
    let made = [
        from_gpu_3().longs(&[0]),
        from_gpu_3().longs(&[1, 1]).raw(b"0"),
        stale.floats(&[5.0, 0.0]).longs(&[2, 0, 0]),
        unwritten.ints(&[6]).shape(&[0]).ints(&[6]).shape(&[0]).longs(&[0]),
        Params::of(2).ints(&[Params::V2, -1, 0, Params::V3, 0, -1]).longs(&[0]),
        Params::of(0).longs(&[0]),
    ];
    let written = ["v2", "v3", "list", "converted"].map(|name| fs::read(fixture(&format!("{name}.params"))).unwrap());
    let path = tempfile::NamedTempFile::new().unwrap().into_temp_path();
    for bytes in made.map(|file| file.0).into_iter().chain(written) {
        fs::write(&path, &bytes).unwrap();
        ArrayFile::load(&path).unwrap().save(&path).unwrap();
        assert_eq!(fs::read(&path).unwrap(), bytes);
    }
}

#[test]
fn the_integer_types_of_mxnet_2_are_widened_and_saved_as_they_were() {
    let path = tempfile::NamedTempFile::new().unwrap().into_temp_path();
    let cases: [(_, &[u8], _, _); 4] = [
        (8, &[255, 255, 1, 0], DType::I32, -1),
        (9, &[255, 255, 1, 0], DType::I32, 65_535),
        (10, &[255, 255, 255, 255, 1, 0, 0, 0], DType::I64, u32::MAX.into()),
        (11, &[0, 0, 0, 0, 0, 0, 0, 64, 1, 0, 0, 0, 0, 0, 0, 0], DType::I64, 1i64 << 62),
    ];
    for (code, data, dtype, first) in cases {
        let bytes = Params::of(1).ints(&[Params::V2, 0]).shape(&[2]).on_cpu(code).raw(data).longs(&[0]).0;
        let (_, array) = load_bytes(&bytes).unwrap().remove(0);
        let expected = [first, 1].map(|value| value.to_le_bytes()[..dtype.size()].to_vec()).concat();
        assert_eq!((array.spec().dtype(), array.view().bytes()), (dtype, &expected[..]));
        fs::write(&path, &bytes).unwrap();
        ArrayFile::load(&path).unwrap().save(&path).unwrap();
        assert_eq!(fs::read(&path).unwrap(), bytes);
    }
}

#[test]
fn other_integer_types_are_widened() {
    let with = |descr: &str, data: &[u8]| {
        load_bytes(&npy(&format!("{{'descr':'{descr}','fortran_order':False,'shape':(2,)}}"), data))
            .unwrap()
            .remove(0)
            .1
    };
    assert_eq!(with("<i2", &[255, 255, 1, 0]).view().values::<i32>().unwrap(), [-1, 1]);
    assert_eq!(with(">u2", &[255, 255, 1, 0]).view().values::<i32>().unwrap(), [65535, 256]);
    assert_eq!(with("<u4", bytemuck::cast_slice(&[u32::MAX, 2])).view().values::<i64>().unwrap(), [u32::MAX.into(), 2]);
    assert_eq!(with("<u8", bytemuck::cast_slice(&[1u64 << 62, 2])).view().values::<i64>().unwrap(), [1 << 62, 2]);
}

#[test]
fn a_long_fortran_array_is_reordered_in_pieces() {
    let by_columns: Vec<i32> = (0..300).flat_map(|column| (0..70).map(move |row| row * 300 + column)).collect();
    let bytes = npy("{'descr':'<i4','fortran_order':True,'shape':(70,300)}", bytemuck::cast_slice(&by_columns));
    assert_eq!(load_bytes(&bytes).unwrap()[0].1.view().values::<i32>().unwrap(), Vec::from_iter(0..21_000));
}

#[test]
fn a_list_is_numbered() {
    let arrays = file::load(fixture("list.params")).unwrap();
    assert_eq!(names(&arrays), ["0", "1"]);
    assert_eq!(floats(&arrays[1].1), [2.0, 3.0]);
}

#[test]
fn v3_holds_scalars_and_empty_arrays() {
    let arrays = file::load(fixture("v3.params")).unwrap();
    assert_eq!(arrays[0].1.spec().shape(), []);
    assert_eq!(floats(&arrays[0].1), [2.0]);
    assert_eq!(arrays[1].1.spec().shape(), [0, 3]);
}

#[test]
fn sparse_and_bfloat16_arrays_become_dense_float32() {
    for name in ["converted.params", "mxnet2.params"] {
        let arrays = file::load(fixture(name)).unwrap();
        assert_eq!(names(&arrays), ["dense", "csr", "row_sparse", "bfloat16", "zero_csr", "zero_row_sparse"]);
        for (key, array) in &arrays {
            let expected = if key.starts_with("zero") { [0u8; 9] } else { [0, 1, 0, 0, 0, 0, 2, 0, 3] };
            assert_eq!(array.spec().shape(), [3, 3]);
            assert_eq!(floats(array), expected.map(f32::from), "{key} of {name}");
        }
    }
}

#[test]
fn a_stale_shape_of_sparse_values_is_ignored() {
    let header = Params::of(1).ints(&[Params::V2, 1]).shape(&[0, 1]).shape(&[2, 1]).on_cpu(0);
    let arrays = header.ints(&[6]).shape(&[1]).floats(&[5.0]).longs(&[1]).load().unwrap();
    assert_eq!(floats(&arrays[0].1), [0.0, 5.0]);
}

#[test]
fn old_encodings_and_gpu_arrays_load_onto_the_cpu() {
    let before_v1 = Params::of(1).ints(&[2, 1, 2]).on_cpu(0);
    let v1 = Params::of(1).ints(&[Params::V1]).shape(&[1, 2]).on_cpu(0);
    let from_gpu_3 = Params::of(1).ints(&[Params::V2, 0]).shape(&[1, 2]).ints(&[2, 3, 0]);
    for header in [before_v1, v1, from_gpu_3] {
        let (name, array) = header.floats(&[4.0, 5.0]).load_named(&["aux:mean"]).unwrap().remove(0);
        assert_eq!((name.as_str(), floats(&array)), ("aux:mean", &[4.0, 5.0][..]));
        assert_eq!(array.spec().shape(), [1, 2]);
        assert_eq!(array.into_parts().1.context(), Context::cpu(0));
    }
}

#[test]
fn a_none_array_is_empty_and_keeps_its_place() {
    for none in [&[0][..], &[Params::V1, 0], &[Params::V2, 0, 0], &[Params::V2, -1, 0], &[Params::V3, 0, -1]] {
        let arrays = Params::of(2).ints(none).ints(&[1, 1]).on_cpu(0).floats(&[7.0]).load().unwrap();
        assert_eq!(arrays[0].1.spec(), &Spec::new([0], DType::F32).unwrap());
        assert_eq!(floats(&arrays[1].1), [7.0]);
    }
}

#[test]
fn byte_order_and_fortran_order_are_undone() {
    let arrays = file::load(fixture("deflated.npz")).unwrap();
    assert_eq!(names(&arrays), ["plain", "big_endian", "fortran"]);
    for (name, array) in &arrays {
        assert_eq!(array.spec().shape(), [2, 3, 4]);
        assert_eq!(array.view().values::<i32>().unwrap(), Vec::from_iter(0..24), "{name}");
    }
}

#[test]
fn an_npy_header_may_come_from_python_2() {
    let arrays = load_bytes(&npy("{'shape': (1L, 2L), 'fortran_order': False, 'descr': '|u1'}", &[8, 9])).unwrap();
    assert_eq!(contents(&arrays), [("0", &Spec::new([1, 2], DType::U8).unwrap(), &[8, 9][..])]);
}

#[test]
fn bools_become_zero_or_one() {
    let arrays = Params::of(1).ints(&[1, 3]).on_cpu(7).raw(&[0, 2, 255]).load().unwrap();
    assert_eq!(arrays[0].1.view().values::<bool>().unwrap(), [false, true, true]);

    let spec = Spec::new([3], DType::Bool).unwrap();
    let raw = View::new(&spec, &[0, 2, 255]).unwrap().to_owned(Context::default()).unwrap();
    assert!(saved_bytes("npy", &[("0".into(), raw)]).ends_with(&[0, 1, 1]));
}

#[test]
fn safetensors_widens_bfloat16_whatever_its_header_length_spells() {
    let header = r#"{"__metadata__":{"format":"pt"},"w":{"dtype":"BF16","shape":[2],"data_offsets":[0,4]}}"#;
    let (like_json, like_params, like_a_pickle) = (usize::from(b'{'), 0x112, 0x280);
    for length in [like_json, like_params, like_a_pickle] {
        let arrays = load_bytes(&safetensors(&format!("{header:length$}"), &[0x80, 0x3f, 0x20, 0xc0])).unwrap();
        assert_eq!((names(&arrays), floats(&arrays[0].1)), (vec!["w"], &[1.0, -2.5][..]));
    }
}

#[test]
fn the_safetensors_library_reads_ours_and_finds_it_aligned() {
    let arrays = file::load(fixture("v2.params")).unwrap();
    let bytes = saved_bytes("safetensors", &arrays);
    let theirs = safetensors::SafeTensors::deserialize(&bytes).unwrap();
    for (name, spec, expected) in contents(&arrays) {
        let data = theirs.tensor(name).unwrap().data();
        assert_eq!(data, expected);
        assert_eq!((data.as_ptr().addr() - bytes.as_ptr().addr()) % spec.dtype().size(), 0, "{name}");
    }
}

#[test]
fn the_content_tells_the_kind() {
    let arrays = file::load(fixture("plain.npy")).unwrap();
    let utf16 = |to_bytes: fn(u16) -> [u8; 2]| "\u{feff} \r\n{}".encode_utf16().flat_map(to_bytes).collect();
    let path = tempfile::Builder::new().suffix(".params").tempfile().unwrap();
    for (bytes, kind) in [
        (saved_bytes("anything", &arrays), Kind::Params),
        (saved_bytes("npy", &arrays), Kind::Npy),
        (saved_bytes("NPZ", &arrays), Kind::Npz),
        (saved_bytes("safetensors", &arrays), Kind::Safetensors),
        ("\u{feff}{\"nodes\": []}".into(), Kind::Json),
        (format!("{:>20000}", "{}").into(), Kind::Json),
        (utf16(u16::to_le_bytes), Kind::Json),
        (utf16(u16::to_be_bytes), Kind::Json),
    ] {
        fs::write(&path, bytes).unwrap();
        assert_eq!(file::identify(&path).unwrap(), kind);
    }
}
