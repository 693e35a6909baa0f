// The inner ops in torch's own products: for complex128, and for devices with no kernel.
#include <ATen/ops/addmm.h>
#include <ATen/ops/baddbmm.h>
#include <ATen/ops/bmm.h>
#include <ATen/ops/einsum.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/mm.h>
#include <ATen/ops/real.h>
#include <ATen/ops/sum.h>

#include "backends.h"

namespace cplx {
namespace {

Tensor complex_operand(const Tensor& tensor, bool conjugate) {
  if (!tensor.is_complex()) return tensor.to(c10::toComplexType(tensor.scalar_type()));
  if (!conjugate) return tensor;
  // Under a Python dispatch mode the key that honours a lazy conjugate is switched off.
  const bool lazy = !c10::impl::tls_is_dispatch_key_excluded(c10::DispatchKey::Conjugate);
  return lazy ? tensor.conj() : tensor.conj_physical();
}

// Makes `value` the output, without a copy if it has the layout that the shape kernel promised.
void adopt(Tensor& output, const Tensor& value) {
  if (value.strides() == output.strides() && value.storage_offset() == 0 && !value.is_view()) {
    output = value;
  } else {
    output.copy_(value);
  }
}

}  // namespace

void run_torch(ProductCall& c) {
  const Tensor x = complex_operand(c.x, c.conj_x), w = complex_operand(c.w.mT(), c.conj_w);
  const bool plain = c.activation.id == Activation::kIdentity;
  const bool in_place = plain || (x.is_cpu() && !c.activation.real_valued);
  Tensor z = c.z.defined() ? c.z : in_place ? c.y : at::empty_like(c.y, x.options());
  if (c.bias.defined()) {
    x.dim() == 2 ? at::addmm_out(z, c.bias, x, w) : at::baddbmm_out(z, as_row(c.bias), x, w);
  } else {
    x.dim() == 2 ? at::mm_out(z, x, w) : at::bmm_out(z, x, w);
  }
  if (plain) {
    if (c.z.defined()) c.y.copy_(z);
  } else if (z.is_cpu()) {
    activate_doubles(z, c);
  } else {
    adopt(c.y, activate(z, c.activation, c.constants, as_row(c.parameter)));
  }
}

void run_torch(BackwardCall& c) {
  if (c.dz.is_cpu()) return run_simd(c);
  const auto [dz, dparameter] =
      pull_back(c.grad, c.saved, c.activation, c.constants, as_row(c.parameter));
  adopt(c.dz, dz);
  if (c.dbias.defined()) at::sum_out(c.dbias, dz, -2);
  if (c.dparameter.defined()) at::sum_out(c.dparameter, *dparameter, -2);
}

void run_torch(ModewiseCall& c) {
  const Tensor out = at::einsum("pr...,rq...->pq...",
                                {complex_operand(c.a, c.conj_a), complex_operand(c.b, c.conj_b)});
  c.out.copy_(c.out.is_complex() ? out : at::real(out));
}

}  // namespace cplx
