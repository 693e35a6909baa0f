#include "../runtime/tasks.h"
#include "kernels.h"

namespace cplx {

bool is_smooth(int formula) { return active<DerivativeKernels<float>>().is_smooth(formula); }

template <typename Real>
void run(const PullbackDerivative<Real>& pass, Threads threads) {
  const auto kernel = active<DerivativeKernels<Real>>().differentiate;
  const Axis tasks(pass.count, 16, 1 << 13);
  const double work = double(pass.count) * (3 + pass.directions) * kWorkPerAccess;
  for_each_task(tasks.pieces, threads_for(work, threads),
                [&](int64_t task) { kernel(pass, tasks.start(task), tasks.length(task)); });
}

template void run(const PullbackDerivative<float>&, Threads);
template void run(const PullbackDerivative<double>&, Threads);

}  // namespace cplx
