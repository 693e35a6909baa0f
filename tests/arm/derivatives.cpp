// The derivatives of the smooth activations' pullbacks. They have no short closed form, so the
// reference is the portable set on doubles, which tests/pytorch compares with torch.
#include "checks.h"
#include "cpu/derivative/api.h"
#include "formulas.h"

namespace {

constexpr int64_t kCount = 43;

// `inputs` holds what was saved, and then each slot.
template <typename Real>
Stack<Real> derivative(const Formula& f, int directions, int open,
                       const std::vector<Values>& inputs) {
  std::vector<Stack<Real>> stacks;
  for (const Values& values : inputs) {
    const int slot = stacks.size() - 1;
    stacks.emplace_back(1, 1, kCount, slot == 1 ? f.result_form() : kPlain);
    for (int64_t i = 0; slot != open && i < kCount; ++i) stacks.back().set(i, values[i]);
  }
  cplx::PullbackDerivative<Real> pass{kCount, f.activation<Real>(), stacks[0].view(), directions,
                                      open};
  for (int slot = 0; slot < 2 + directions; ++slot) pass.slots[slot] = stacks[1 + slot].view();
  cplx::run(pass, kThreads);
  return stacks[1 + open];
}

void check_case(const Formula& f, int directions, int open) {
  std::vector<Values> inputs;
  for (int i = 0; i < 3 + directions; ++i) {
    inputs.push_back(Stack<float>::random(1, 1, kCount, kPlain, 0.5).values());
  }
  cplx::use_instruction_set("generic");
  const Values want = derivative<double>(f, directions, open, inputs).values();
  const std::string name =
      ", " + std::to_string(directions) + " directions, slot " + std::to_string(open);
  on_each_set("derivative", f.name + name, [&] {
    check("result", derivative<float>(f, directions, open, inputs), want);
    if (cplx::instruction_set() == std::string_view("generic")) return;
    check("result", derivative<double>(f, directions, open, inputs), want);
  });
}

}  // namespace

void check_derivatives() {
  for (const Formula& f : kFormulas) {
    if (!cplx::is_smooth(cplx::find_formula(f.name))) continue;
    for (int directions = 0; directions <= cplx::kMostDirections; ++directions) {
      for (int open = 0; open < 2 + directions; ++open) check_case(f, directions, open);
    }
  }
}
