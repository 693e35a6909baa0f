// The ops' schemas and registrations. Exported programs store these schemas, the inner ones too, so
// they may gain arguments with defaults but never change otherwise.
#include <torch/csrc/autograd/autograd_not_implemented_fallback.h>
#include <torch/library.h>

#include "ops.h"

// `build` is ignored. Traced calls carry a digest of this package in it, which puts the package
// into the keys of torch's compile caches: they would otherwise outlive a changed backward pass.
#define CPLX_FUSED_ARGUMENTS                                               \
  "Tensor? bias=None, str activation=\"identity\", float[] constants=[], " \
  "Tensor? parameter=None, str? precision=None, str build=\"\") -> Tensor"

TORCH_LIBRARY(cplx_kernels, m) {
  const std::vector<at::Tag> tags{at::Tag::pt2_compliant_tag};
  m.def("linear(Tensor x, Tensor weight, " CPLX_FUSED_ARGUMENTS, tags);
  m.def("grouped_linear(Tensor x, Tensor weight, " CPLX_FUSED_ARGUMENTS, tags);
  m.def("matmul(Tensor a, Tensor b, " CPLX_FUSED_ARGUMENTS, tags);
  m.def("modewise_linear(Tensor x, Tensor weight, str? precision=None, str build=\"\") -> Tensor",
        tags);
  m.def(
      "_product(Tensor x, Tensor w, Tensor? bias, Tensor? parameter, str activation, "
      "float[] constants, str precision, bool conj_x, bool conj_w, bool rows_outer, bool keep_z) "
      "-> (Tensor, Tensor)",
      tags);
  m.def(
      "_activation_backward(Tensor grad, Tensor saved, Tensor? parameter, str activation, "
      "float[] constants, bool rows_outer, bool for_bias, bool for_parameter) "
      "-> (Tensor, Tensor, Tensor)",
      tags);
  m.def(
      "_modewise(Tensor a, Tensor b, str precision, bool conj_a, bool conj_b, bool real_part) "
      "-> Tensor",
      tags);
}

TORCH_LIBRARY_IMPL(cplx_kernels, CompositeImplicitAutograd, m) {
  m.impl("linear", cplx::linear);
  m.impl("grouped_linear", cplx::grouped_linear);
  m.impl("matmul", cplx::matmul);
  m.impl("modewise_linear", cplx::modewise_linear);
}

TORCH_LIBRARY_IMPL(cplx_kernels, Autograd, m) {
  m.impl("_product", cplx::product_autograd);
  m.impl("_activation_backward", torch::autograd::autogradNotImplementedFallback());
  m.impl("_modewise", cplx::modewise_autograd);
}

static void register_kernels(torch::Library& m) {
  m.impl("_product", cplx::product_kernel);
  m.impl("_activation_backward", cplx::activation_backward_kernel);
  m.impl("_modewise", cplx::modewise_kernel);
}

TORCH_LIBRARY_IMPL(cplx_kernels, CompositeExplicitAutograd, m) { register_kernels(m); }
TORCH_LIBRARY_IMPL(cplx_kernels, Meta, m) { register_kernels(m); }
