// RUN: rocq-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{mxfp5}}
func.func private @unknown_preset(!rocq.tensor<8x64, mxfp5>)

// -----

// expected-error @+1 {{e9m9}}
func.func private @unknown_element(!rocq.tensor<8x64, <e9m9>>)

// -----

// expected-error @+1 {{int4 elements need a scale and a block}}
func.func private @no_scale(!rocq.tensor<8x64, <int4>>)

// -----

// expected-error @+1 {{a block has 24 columns}}
func.func private @odd_block(!rocq.tensor<8x64, <int4, scale = f16, block = 1x24>>)

// -----

// expected-error @+1 {{an e8m0 scale needs float or mxint8 elements, not int4}}
func.func private @wrong_scale(!rocq.tensor<8x64, <int4, scale = e8m0, block = 1x32>>)

// -----

// expected-error @+1 {{uint4 elements need either 'zero_points' or 'minimums'}}
func.func private @no_zero_points(!rocq.tensor<8x64, <uint4, scale = f16, block = 1x32>>)

// -----

// expected-error @+1 {{sparsity is 1:4, but only 2:4 is supported}}
func.func private @other_sparsity(!rocq.tensor<8x64, fp8, 1:4>)

// -----

// expected-error @+1 {{an axis has size 2147483648, but must have from 0 to 2147483647}}
func.func private @huge_axis(!rocq.tensor<2147483648x64, fp8>)

// -----

// expected-error @+1 {{stages is 0, but must be from 1 to 32}}
func.func private @no_stages(i8 {a.t = #rocq.tiling<block = [16, 16, 64], waves = [1, 1], stages = 0>})

// -----

// expected-error @+1 {{stage}}
func.func private @misspelt_field(i8 {a.t = #rocq.tiling<block = [16, 16, 64], waves = [1, 1], stage = 2>})

// -----

// expected-error @+1 {{'rocq.weights' on argument 0 is unknown}}
func.func private @misspelt_attribute(tensor<4xf16> {rocq.weights})

// -----

// expected-error @+1 {{'rocq.weight' on argument 0 takes no value}}
func.func private @weight_with_value(tensor<4xf16> {rocq.weight = false})

// -----

// expected-error @+1 {{must be a float from 0 to 1}}
func.func private @compliance_in_percent(tensor<4xf16> {rocq.compliance = 93.0})

// -----

// expected-error @+1 {{gfx90a}}
module attributes {rocq.target = "gfx90a"} {}
