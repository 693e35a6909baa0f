// Chooses a convolution's route.
#include <cmath>
#include <map>

#include "../tiled/tiling.h"
#include "cropping.h"

namespace cplx {

Census cplx_convolution_census;

namespace {

struct Plans {
  DirectPlan direct;
  Tiling tiling;
  std::array<double, kRoutes> costs;
};

template <typename Real>
bool is_all_complex(const Convolution<Real>& c) {
  return c.operands[(c.result + 1) % 3].complex && c.operands[(c.result + 2) % 3].complex &&
         !c.real_part;
}

template <typename Real>
Plans make_plans(const Convolution<Real>& c) {
  Plans plans{(c.result == kWeight ? DirectWeight<Real>::plan : DirectImage<Real>::plan)(c)};
  plans.costs = {plans.direct.cost, Unfolded<Real>::cost(c), kNever, kNever};
  if constexpr (sizeof(Real) == 4) {
    if (is_all_complex(c)) {
      plans.tiling = Tiling::choose(c);
      plans.costs[kTiled] = plans.tiling.cost, plans.costs[kDepthwise] = depthwise_cost(c);
    }
  }
  return plans;
}

// Planning takes longer than a small convolution does. The result lives until this thread's next
// call.
template <typename Real>
const Plans& plans_for(const Convolution<Real>& c) {
  constexpr size_t kMostBytes = 8 << 20;
  using Key = std::pair<std::array<int64_t, 8>, std::array<SpatialAxis, kSpatialAxes>>;
  thread_local std::map<Key, Plans> known;
  thread_local size_t bytes = 0;
  const Key key{{c.result, c.batch, c.groups, c.wide_channels, c.narrow_channels,
                 has_dense_rows(c.operands[c.result == kWide ? kNarrow : kWide]), is_all_complex(c),
                 active_set()},
                std::to_array(c.axes)};
  if (const auto found = known.find(key); found != known.end()) return found->second;
  if (bytes > kMostBytes) known.clear(), bytes = 0;
  bytes += 2 * sizeof(Plans) + 2 * sizeof(GridTap) * volume(size_of(c, &SpatialAxis::taps));
  return known.emplace(key, make_plans(c)).first->second;
}

template <typename Real>
int64_t result_size(const Convolution<Real>& c) {
  int64_t size = c.groups * (c.result == kWeight ? c.narrow_channels : c.batch) *
                 (c.result == kNarrow ? c.narrow_channels : c.wide_channels);
  for (const SpatialAxis& a : c.axes) size *= std::array{a.wide, a.taps, a.narrow}[c.result];
  return size;
}

// False if the result does not keep the contract.
template <typename Real>
bool run_route(Route route, const Convolution<Real>& c, const Plans& plans, Threads threads) {
  constexpr double kWorkPerCycle = 4;
  threads = threads_for(kWorkPerCycle * plans.costs[route], threads);
  if constexpr (sizeof(Real) == 4) {
    if (route == kDepthwise) return run_depthwise(c, threads), true;
    if (route == kTiled) {
      return (c.result == kWeight ? run_tiled_weight : run_tiled_image)(c, plans.tiling, threads);
    }
  }
  if (route == kUnfolded) return Unfolded<Real>::run(c, threads), true;
  if (c.result == kWeight) return DirectWeight<Real>::run(c, plans.direct.layout, threads);
  return DirectImage<Real>::run(c, plans.direct.layout, threads), true;
}

}  // namespace

template <typename Real>
void run(const Convolution<Real>& c, Threads threads) {
  if (const Cropping cropping(c); cropping.pays()) return cropping.run(threads);
  const Plans& plans = plans_for(c);
  std::array costs = plans.costs;
  const int64_t preferred = census().preferred;
  if (preferred < kRoutes && costs[preferred] < kNever) costs[preferred] = 0;
  for (;;) {
    const auto route = Route(std::ranges::min_element(costs) - costs.begin());
    const bool done = run_route(route, c, plans, threads);
    (done ? census().by_route[route] : census().refused) += result_size(c);
    if (done) return;
    costs[route] = kNever;
  }
}

template void run(const Convolution<float>&, Threads);
template void run(const Convolution<double>&, Threads);

}  // namespace cplx
