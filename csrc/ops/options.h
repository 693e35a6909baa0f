// The names that the ops take for activations and precisions. cplx_kernels/activations.py has the
// same table.
#pragma once

#include <c10/util/Exception.h>

#include <string>
#include <string_view>

#include "../cpu/api.h"

namespace cplx {

// What the backward pass reads besides the incoming gradient.
enum class Saves { kNothing, kOutput, kPreActivation };

struct ActivationInfo {
  std::string_view name;
  Activation id;
  Saves saves;
  bool real_valued = false;
  size_t constants = 0;
  bool learnable = false;
};

inline constexpr ActivationInfo kActivations[] = {
    {"identity", Activation::kIdentity, Saves::kNothing},
    {"tanh", Activation::kTanh, Saves::kOutput},
    {"relu", Activation::kRelu, Saves::kOutput},
    {"abs2", Activation::kAbs2, Saves::kPreActivation, true},
    {"abs", Activation::kAbs, Saves::kPreActivation, true},
    {"real", Activation::kReal, Saves::kNothing, true},
    {"leaky_relu", Activation::kLeakyRelu, Saves::kPreActivation, false, 1},
    {"gelu", Activation::kGelu, Saves::kPreActivation},
    {"split_tanh", Activation::kSplitTanh, Saves::kOutput},
    {"split_sigmoid", Activation::kSplitSigmoid, Saves::kOutput},
    {"softshrink", Activation::kSoftshrink, Saves::kOutput, false, 1},
    {"modrelu", Activation::kModRelu, Saves::kPreActivation, false, 0, true},
    {"zrelu", Activation::kZRelu, Saves::kOutput},
    {"cardioid", Activation::kCardioid, Saves::kPreActivation},
    {"gabor", Activation::kGabor, Saves::kPreActivation, false, 2},
    {"gaussian", Activation::kGaussian, Saves::kPreActivation, true},
    {"lorentzian", Activation::kLorentzian, Saves::kPreActivation, true},
    {"odd_rational", Activation::kOddRational, Saves::kPreActivation},
};

inline const ActivationInfo& find_activation(std::string_view name) {
  for (const ActivationInfo& info : kActivations) {
    if (info.name == name) return info;
  }
  std::string names;
  for (const ActivationInfo& info : kActivations) {
    names.append(names.empty() ? "" : ", ").append(info.name);
  }
  C10_THROW_ERROR(ValueError, c10::str("unknown activation '", name, "'; choose from ", names));
}

inline Precision find_precision(std::string_view name) {
  if (name == "highest") return Precision::kHighest;
  if (name == "high") return Precision::kHigh;
  TORCH_CHECK_VALUE(name == "medium", "unknown precision '", name,
                    "'; choose from highest, high, medium");
  return Precision::kMedium;
}

}  // namespace cplx
