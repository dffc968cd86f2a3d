use mxrs_gluon::autograd::internal::Trace;
use mxrs_gluon::autograd::{Array, Spec};
use mxrs_gluon::init::Initializer;
use mxrs_gluon::{LoadOptions, prelude::*};
use mxrs_zoo::{Model, NAMES, get_model};
use sha2::{Digest, Sha256};

/// Leaves the memory untouched, since only shapes are wanted.
struct Unfilled;

impl Initializer for Unfilled {
    fn initialize(&self, shape: &Shape, dtype: DType, context: Context) -> Result<NDArray> {
        Ok(Array::empty(shape, dtype, context)?.into())
    }
}

/// A line for each parameter: its name, its flat name and its shape. The network is traced, and never runs.
fn describe(name: &str) -> Result<Vec<String>> {
    let (model, cpu) = (get_model(name)?, Context::cpu(0));
    let parameters = model.parameters();
    parameters.set_grad_req(GradReq::Null)?;
    if name.starts_with("vgg") {
        // Its own initializer would draw a hundred million numbers for this one. The trace checks the shape.
        let (widest, _) = parameters.iter().nth(parameters.iter().count() - 6).unwrap();
        let arrays = [(widest.into(), Array::empty([4096, 25088], DType::F32, cpu)?)];
        parameters.load_arrays(arrays.into(), cpu, LoadOptions::new().allow_missing(true))?;
    }
    model.initialize(Unfilled, cpu)?;
    let image = Spec::new([1, 3, model.input_size(), model.input_size()], DType::F32)?;
    Trace::of(cpu, &[(Symbol::variable("data"), image)], None, |inputs| {
        let scores = model.forward(&inputs[0])?;
        assert_eq!(scores.shape()[..], [1, 1000], "{name}");
        Ok(vec![scores])
    })?;
    // Flat names serve only loading, and show nowhere else.
    let debug = format!("{parameters:?}");
    let flat_names = debug.split("flat_name: \"").skip(1).map(|rest| rest.split('"').next().unwrap());
    let line = |((path, parameter), flat): ((&str, &Parameter), &str)| {
        format!("{path} {flat} {:?}\n", parameter.shape().unwrap().to_vec())
    };
    Ok(parameters.iter().zip(flat_names).map(line).collect())
}

#[test]
fn parameters_have_mxnets_names_and_shapes() -> Result<()> {
    let recorded: Vec<_> = include_str!("../fixtures/parameters.txt").lines().collect();
    assert_eq!((recorded.len(), NAMES.len()), (34, 35));
    for (name, expected) in NAMES.iter().zip(recorded) {
        let lines = describe(name)?;
        let digest: String = Sha256::digest(lines.concat())[..8].iter().map(|byte| format!("{byte:02x}")).collect();
        assert_eq!(format!("{name} {} {digest}", lines.len()), expected, "\n{}", lines.concat());
    }
    Ok(())
}

#[test]
fn resnet50_v1b_has_gluoncvs_names() -> Result<()> {
    let lines = describe("resnet50_v1b")?;
    assert_eq!(lines.len(), 53 * 5 + 2);
    for expected in [
        "conv1.weight conv0_weight [64, 3, 7, 7]\n",
        "layer1.0.downsample.0.weight down1_conv0_weight [256, 64, 1, 1]\n",
        "layer2.1.conv2.weight layers2_conv4_weight [128, 128, 3, 3]\n",
        "layer4.2.bn3.running_var layers4_batchnorm8_running_var [2048]\n",
        "fc.bias dense0_bias [1000]\n",
    ] {
        assert!(lines.iter().any(|line| line == expected), "{expected}");
    }
    Ok(())
}

#[test]
fn an_unknown_name_is_answered_with_known_ones() {
    let error = |name| get_model(name).unwrap_err().to_string();
    assert!(error("resnet18").ends_with("did you mean resnet18_v1 or resnet18_v2?"));
    assert!(error("inception_v3").ends_with("did you mean inceptionv3?"));
    assert!(NAMES.iter().all(|name| error("yolo").contains(name)));
    assert_eq!(get_model("AlexNet").unwrap().name(), "alexnet");
    assert!(Model::new("alexnet", 0).is_err());
}

#[test]
fn a_saved_network_loads_with_its_own_number_of_classes() -> Result<()> {
    let (folder, cpu) = (tempfile::tempdir().unwrap(), Context::cpu(0));
    let path = folder.path().join("weights.params");
    let image = NDArray::normal(0.0, 1.0, [1, 3, 32, 32], cpu)?;
    let saved = Model::new("mobilenetv2_0.25", 7)?;
    saved.initialize(init::Xavier::default(), cpu)?;
    let scores = saved.forward(&image)?.to_vec::<f32>()?;
    saved.save_parameters(&path)?;

    let loaded = Model::load("mobilenetv2_0.25", &path, cpu)?;
    assert_eq!(loaded.classes(), 7);
    assert_eq!(loaded.forward(&image)?.to_vec::<f32>()?, scores);
    let error = Model::load("mobilenetv2_0.5", &path, cpu).unwrap_err().to_string();
    assert!(error.contains("weights.params: these are not the weights of mobilenetv2_0.5"), "{error}");
    Ok(())
}
