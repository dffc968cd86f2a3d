use super::*;

pub const FAMILY: Family = Family { differentiable: DIFFERENTIABLE, others: OTHERS, in_domain: |_, _, values| values };

const DIFFERENTIABLE: &[Case] = &[
    (
        "_contrib_DeformableConvolution kernel=(2,1) num_filter=2 pad=(1,0) num_deformable_group=2",
        &[&[2, 2, 3, 2], &[2, 8, 4, 2], &[2, 2, 2, 1], &[2]],
    ),
    (
        "_npx_modulated_deformable_convolution kernel=(2,2) num_filter=2 stride=(1,2) dilate=(2,1) num_group=2 no_bias=1",
        &[&[1, 4, 4, 4], &[1, 8, 2, 2], &[1, 4, 2, 2], &[2, 2, 2, 2]],
    ),
    ("Correlation kernel_size=3 max_displacement=2 stride1=2 stride2=2 pad_size=2", &[&[2, 2, 5, 4], &[2, 2, 5, 4]]),
    ("im2col kernel=(2,2) stride=(1,2) pad=(1,0)", IMAGES),
    ("col2im output_size=(4,) kernel=(2,) dilate=(2,)", &[&[2, 4, 2]]),
    ("Correlation pad_size=1", &[&[1, 2, 3, 4], &[1, 2, 3, 4]]),
    ("Correlation is_multiply=False", &[&[1, 2, 4, 4], &[1, 2, 4, 4]]),
];

const OTHERS: &[Case] =
    &[("_contrib_gradientmultiplier scalar=-2", BLOCK), ("_contrib_round_ste", BLOCK), ("_contrib_sign_ste", BLOCK)];
