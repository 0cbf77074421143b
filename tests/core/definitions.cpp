// The ops' definitions against values that opdiff did not compute.

#include "digests.hpp"

namespace opdiff {
namespace {

const EvenOperands one{{{3, 7}}};
const EvenOperands two{{{3, 7}}, {{7}}};
const EvenOperands flags{{{21}, 0, 2, boolean}, {{21}, 0, 1.7, boolean}};
const EvenOperands heads{{{2, 3, 4}, -1, 1}, {{2, 5, 4}}, {{2, 5, 2}}};
const EvenOperands filtered{{{2, 2, 6, 7}}, {{4, 2, 3, 2}}};
const EvenOperands image{{{1, 2, 6, 8}}};
const EvenOperands state{{{9}},      {{9}, 1, 2}, {{9}, 1, 2}, {{9}},
                         {{}, 0, 1}, {{}, 0, 1},  {{}, 0, 1}};
const EvenOperands ranged{{{9, 3}}, {{3}, -3, 1}, {{3}, 2, 3}};

TEST_CASE("elementwise ops and reductions agree with PyTorch 2.10.0") {
  check_digests({
      {"relu", {}, one, {3, 7}, {-2.6853382714, 4.8228849906}},
      {"leaky_relu", {}, one, {3, 7}, {-2.7235260864, 4.8746849482}},
      {"elu", {{"alpha", 0.3}}, one, {3, 7}, {-2.9266878654, 5.1879318978}},
      {"clamp", {{"max", 2}}, one, {3, 7}, {-1.9804270783, 3.2929477776}},
      {"hard_swish", {}, one, {3, 7}, {-2.467978892, 4.5392244468}},
      {"sigmoid", {}, one, {3, 7}, {-0.75405497337, 1.1960152929}},
      {"silu", {}, one, {3, 7}, {-2.5984184268, 4.7533382687}},
      {"softplus", {}, one, {3, 7}, {-2.8126861129, 4.885394504}},
      {"gelu", {}, one, {3, 7}, {-2.5919730567, 4.7020656013}},
      {"gelu_tanh", {}, one, {3, 7}, {-2.5922223916, 4.7017824558}},
      {"abs", {}, one, {3, 7}, {1.1334432289, -0.3571107604}},
      {"tanh", {}, one, {3, 7}, {-1.4015018324, 2.5216507631}},
      {"sign", {}, one, {3, 7}, {-1.8033705151, 0}},
      {"softmax", {}, one, {3, 7}, {-0.44465379117, 1.1808639296}},
      {"log_softmax", {{"axis", 0}}, one, {3, 7}, {-0.70266336795, 2.9684312947}},
      {"mean", {}, one, {3}, {0.098399271607, 0.10543584955}},
      {"max", {}, one, {3}, {-3.2223865871, 1.1703558361}},
      {"min", {{"axes", Shape{0}}}, one, {7}, {-4.8464388599, 2.9225956098}},
      {"prod", {}, one, {3}, {-6.7839338615, 27.247970188}},
      {"cumsum", {{"axis", 0}}, one, {3, 7}, {-9.1090775009, 14.779818841}},
      {"argmax", {}, {{{5, 7}, 0, 3, i32}}, {5}, {-1.0318650325}},
      {"argmin", {{"axis", 0}}, one, {7}, {1.2140102622}},
      {"minimum", {}, two, {3, 7}, {-3.0273723035, 5.8493208866, 0.097131097002}},
      {"maximum", {}, two, {3, 7}, {1.0866545325, 4.1535598551, 5.7763754042}},
      {"truncate_mod", {}, two, {3, 7}, {0.074087041368, 10.002880742, -7.4140897371}},
      {"add_n", {}, two, {3, 7}, {-1.9407177709, 10.002880742, 5.8735065012}},
      {"axpby", {{"beta", -1.5}}, two, {3, 7}, {-13.349222773, 10.002880742, -8.8102597518}},
      {"logical_and", {}, flags, {21}, {0.28054799576}},
      {"logical_or", {}, flags, {21}, {-0.90574560417}},
      {"logical_xor", {}, flags, {21}, {-1.1862935999}},
      {"logical_not", {}, {{{21}, 0, 2, boolean}}, {21}, {0.89762491088}},
      {"dropout",
       {{"keep_probability", 0.8}},
       {{{21}}, {{21}, 0, 2, boolean}},
       {21},
       {2.0467712626}},
  });
}

TEST_CASE("the layers of a network agree with PyTorch 2.10.0") {
  check_digests({
      {"layer_norm",
       {{"axis", 1}, {"parameter_axis", 1}},
       {{{2, 3, 4}}, {{3, 4}}, {{3, 4}}},
       {2, 3, 4},
       {10.728686477, 0.052280934173, 1.2077183159, -0.61531005309, 1.0538612564, 10.457776705}},
      {"rms_norm", {}, two, {3, 7}, {-2.4489269992, 4.2215395272, 1.322197822}},
      {"batch_norm",
       {},
       {{{2, 3, 2, 4}}, {{3}}, {{3}}},
       {2, 3, 2, 4},
       {-0.31482398322, 0.05957130945, -4.6594597638, 2.4239348482, 0.59242723774, 3.1387484357}},
      {"batch_norm_inference",
       {},
       {{{2, 3, 4}}, {{3}}, {{3}}, {{3}}, {{3}, 1, 2}},
       {2, 3, 4},
       {-14.600010008, 2.5875166921, 13.109431852, -0.16437657853}},
      {"gemm",
       {{"transpose_a", 1}, {"transpose_b", 1}},
       {{{4, 3}}, {{5, 4}}, {{5}}},
       {3, 5},
       {17.796973412, 8.5783315102, -6.3663560335, 1.107524287}},
      {"attention",
       {},
       heads,
       {2, 3, 2},
       {3.6584930218, 0.49154786025, 0.70292753397, -0.54119087568}},
      {"attention",
       {{"causal", 1}, {"scale", 0.3}},
       heads,
       {2, 3, 2},
       {6.1162360987, 0.47934041827, 0.32217100954, 0.63087950474}},
      {"attention",
       {},
       {{{2, 3, 4}, -1, 1}, {{2, 5, 4}}, {{2, 5, 2}}, {{3, 5}}},
       {2, 3, 2},
       {4.0054273901, 0.71088001829, 0.74455710366, 0.3096448013, 1.7796356141}},
      {"attention",
       {},
       {{{2, 3, 4}, -1, 1}, {{2, 5, 4}}, {{2, 5, 2}}, {{3, 5}, 0, 2, boolean}},
       {2, 3, 2},
       {5.6518004283, -0.073441349596, 0.1177820688, 0.75027244695}},
      {"cross_entropy", {}, {{{4, 5}}, {{4}, 0, 5, i64}}, {4}, {-3.6733756966, -1.6066763641}},
      {"kl_div_normal_diag",
       {},
       {{{3, 4}}, {{3, 4}, 0.1, 3}},
       {3},
       {-14.017767596, 3.5774592809, -3.7118386152}},
      {"apply_adam",
       {{"beta1", 0.5}, {"beta2", 0.75}, {"epsilon", 0}},
       {{{9}}, {{9}}, {{9}, 1, 2}, {{9}}, {{}, 0, 1}, {{}, 0.25, 0.25}, {{}, 0.5625, 0.5625}},
       {9},
       {-5.002281418, 2.1313929929, -2.1994805857}},
      {"quantize", {}, {{{21}}, {{}, 0.025, 0.025}, {{}, 9, 9, i32}}, {21}, {-216.11951459}},
      {"quantize",
       {{"dtype", "u8"}},
       {{{21}}, {{}, 0.025, 0.025}, {{}, 9, 9, i32}},
       {21},
       {-114.23717441}},
      {"dequantize",
       {},
       {{{21}, -128, 128, i8}, {{}, 0.25, 0.25}, {{}, 9, 9, i32}},
       {21},
       {-51.910980047}},
      {"fake_quant_per_channel",
       {{"bits", 4}},
       {{{7, 3}}, {{3}, -1.25, -1.25}, {{3}, 2.5, 2.5}},
       {7, 3},
       {-2.5471886243}},
  });
}

TEST_CASE("convolution, pooling and indexing agree with PyTorch 2.10.0") {
  check_digests({
      {"conv2d", {}, filtered, {2, 4, 4, 6}, {50.135240009, -113.79062574, -31.56042257}},
      {"conv2d",
       {{"stride", Shape{2, 3}}, {"padding", Shape{0, 2, 1, 0}}},
       filtered,
       {2, 4, 3, 3},
       {-5.0726586436, 6.3241057318, 5.442488519}},
      {"conv2d",
       {{"dilation", Shape{2, 3}}, {"mode", "same"}},
       filtered,
       {2, 4, 6, 7},
       {33.209635713, 50.946223524, -18.135937037}},
      {"conv2d",
       {{"groups", 2}},
       {{{2, 4, 3, 4}}, {{6, 2, 2, 2}}},
       {2, 6, 2, 3},
       {239.85996558, 67.99228666, 34.525145823}},
      {"max_pool", {}, image, {1, 2, 3, 4}, {7.4400998717, 0.9007969331}},
      {"avg_pool", {}, image, {1, 2, 3, 4}, {5.4878609555, 0.23546014486}},
      {"max_pool",
       {{"kernel", Shape{3, 3}}, {"padding", Shape{1, 1, 1, 1}}, {"ceil_mode", 1}},
       image,
       {1, 2, 4, 5},
       {-4.7851178382, -4.1787087804}},
      {"avg_pool",
       {{"kernel", Shape{3, 3}},
        {"padding", Shape{1, 1, 1, 1}},
        {"ceil_mode", 1},
        {"count_padding", 0}},
       image,
       {1, 2, 4, 5},
       {-5.448164263, -0.20056212126}},
      {"avg_pool",
       {{"kernel", Shape{3, 3}},
        {"padding", Shape{1, 1, 1, 1}},
        {"ceil_mode", 1},
        {"count_padding", 1}},
       image,
       {1, 2, 4, 5},
       {-1.595888883, -0.1492041812}},
      {"max_pool",
       {{"padding", Shape{1, 1, 1, 1}}, {"ceil_mode", 1}},
       {{{1, 1, 5, 7}}},
       {1, 1, 3, 4},
       {-0.085761102671, -1.1634410161}},
      {"quantized_max_pool",
       {},
       {{{1, 2, 6, 8}}, {{}, 32, 32}, {{}, 9, 9}},
       {1, 2, 3, 4},
       {218.20394551}},
      {"gather",
       {{"axis", 1}},
       {{{3, 5}}, {{2, 3}, -5, 5, i32}},
       {3, 2, 3},
       {-9.9992623995, 0.73464584982}},
      {"scatter_add",
       {},
       {{{3, 2}}, {{7}, 0, 3, i32}, {{7, 2}}},
       {3, 2},
       {2.8897796805, 2.8748311125}},
      {"unsorted_segment_sum",
       {{"segments", 4}},
       {{{7, 2}}, {{7}, 0, 3, i32}},
       {4, 2},
       {-7.5654258317, 4.6169374784}},
      {"concat",
       {{"axis", 1}},
       {{{3, 2}}, {{3, 4}}, {{3, 1}}},
       {3, 7},
       {2.1203663041, 0.06969228511, -0.8555356316, 0.89268022342}},
      {"slice",
       {{"start", Shape{2, 1}}, {"size", Shape{2, 3}}, {"step", Shape{-1, 2}}},
       one,
       {2, 3},
       {2.3640764781, 0.27190080898}},
      {"pad",
       {{"before", Shape{0, 2}}, {"after", Shape{1, 3}}, {"value", 1.5}},
       one,
       {4, 12},
       {-9.2414410698, 3.266150209}},
  });
}

// Computed in NumPy, from the formulas in the documentation of tf.raw_ops and, for the nudged
// range, in TensorFlow's fake_quant_ops_functor.h.
TEST_CASE("optimisers and fake quantisation agree with TensorFlow's formulas") {
  check_digests({
      {"apply_ftrl",
       {},
       {{{9}}, {{9}, 1, 2}, {{9}}, {{9}}, {{}, 0, 1}, {{}, 2, 4}, {{}, 0, 1}, {{}, -1, 0}},
       {9},
       {-0.94033821295, -7.5922948895, 6.4846759852}},
      {"apply_rms_prop",
       {{"epsilon", 0.1}},
       state,
       {9},
       {-4.3375424815, -3.1700067681, 0.068468047061}},
      {"apply_adam",
       {{"epsilon", 0.1}},
       state,
       {9},
       {-4.0638597273, -0.32307884604, -0.59268210293}},
      {"fake_quant_per_channel", {}, ranged, {9, 3}, {-1.7105465509}},
      {"fake_quant_per_channel",
       {{"bits", 3}, {"narrow_range", 1}},
       ranged,
       {9, 3},
       {-1.7936248437}},
      {"fake_quant_per_channel", {}, {{{9, 3}}, {{3}, 0, 0}, {{3}, 0, 0}}, {9, 3}, {0}},
  });
}

/// Where element (i, j) of a 32x48 matrix lies. The small letter is the order within a tile, and
/// the capital that of the tiles: z by rows, n by columns.
int tiled_place(std::string_view format, int i, int j) {
  const int tile = format[1] == 'Z' ? (i / 16 * 3) + (j / 16) : (j / 16 * 2) + (i / 16);
  return (256 * tile) + (format[0] == 'z' ? (i % 16 * 16) + (j % 16) : (j % 16 * 16) + (i % 16));
}

TEST_CASE("the fractal formats agree with index arithmetic") {
  const auto run = [](const char* op, const Tensors& in, const Attributes& a) {
    const Ranges y = evaluate(node_graph(op, in, a), in, {}, Sums::quick)[0];
    return Tensor(f64, y.shape, right_values(y));
  };
  const Tensor a = Fill::integers(1, 99).generate(f64, {19, 20}, 1);
  const Tensor b = Fill::integers(1, 99).generate(f64, {20, 35}, 2);
  const Tensor c = run("matmul", {a, b}, {});
  for (const char* format : {"zZ", "zN", "nZ", "nN"}) {
    CAPTURE(format);
    Numbers want(1536);
    for (int i = 0; i < 19 * 35; ++i) want[tiled_place(format, i / 35, i % 35)] = c.at(i);
    const Attributes in_format{{"format", format}};
    const Tensor tiled = run("to_fractal", {c}, in_format);
    CHECK(tiled.shape() == (format[1] == 'Z' ? Shape{2, 3, 16, 16} : Shape{3, 2, 16, 16}));
    CHECK(tiled.values() == want);
    CHECK(run("from_fractal", {tiled}, in_format.with("rows", 19).with("columns", 35)).values() ==
          c.values());
    const Tensors factors{run("to_fractal", {a}, in_format),
                          run("to_fractal", {b}, {{"format", "nZ"}})};
    CHECK(run("fractal_matmul", factors, in_format.with("a_format", format)).values() == want);
  }
}

}  // namespace
}  // namespace opdiff
