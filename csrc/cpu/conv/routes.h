// The ways of computing a convolution, among which driver.cpp chooses by their costs. A cost is an
// estimate in cycles of one core, from the shapes alone. Its factors were fitted on Zen 3.
#pragma once

#include <array>
#include <atomic>
#include <limits>
#include <span>

#include "layout.h"
#include "progression.h"

namespace cplx {

using Indices = std::array<int64_t, kSpatialAxes>;

inline int64_t volume(const Indices& size) { return size[0] * size[1] * size[2]; }

template <typename Real>
Indices size_of(const Convolution<Real>& c, int64_t SpatialAxis::* size) {
  return {c.axes[0].*size, c.axes[1].*size, c.axes[2].*size};
}

constexpr double kNever = std::numeric_limits<double>::infinity();

// The direct route, which layout.h explains.
struct DirectPlan {
  double cost;
  Layout layout;
};

template <typename Real>
struct DirectImage {
  static DirectPlan plan(const Convolution<Real>& c);
  static void run(const Convolution<Real>& c, const Layout& layout, Threads threads);
};

template <typename Real>
struct DirectWeight {
  static DirectPlan plan(const Convolution<Real>& c);
  // False if the result is not finite. This route multiplies the pixels beside a block by zeros, so
  // one that is not finite reaches taps that never read it.
  static bool run(const Convolution<Real>& c, const Layout& layout, Threads threads);
};

// The route that writes the patches out, in unfolded.cpp.
template <typename Real>
struct Unfolded {
  static double cost(const Convolution<Real>& c);
  static void run(const Convolution<Real>& c, Threads threads);
};

// The route for depthwise layers, in depthwise/. It costs kNever for others.
double depthwise_cost(const Convolution<float>& c);
void run_depthwise(const Convolution<float>& c, Threads threads);

struct Pixel {
  int64_t sample, index;
};

// Computes one group's results at some pixels of an image. In a transposed convolution they all
// read the same taps, of which `phase` is the first along each axis.
void sum_directly(const Convolution<float>& c, int64_t group, const Indices& phase,
                  std::span<const Pixel> pixels, Threads threads);

// Takes the sums of whole samples of the resulting image through the epilogue. Their view starts at
// the first.
template <typename Real>
void finish_samples(const Convolution<Real>& c, int64_t first, int64_t count,
                    const ViewOf<Real>& sums, Threads threads);

// For tests and benchmarks, which reach these two through ctypes.
enum Route { kDirect, kUnfolded, kTiled, kDepthwise, kRoutes };

struct Census {
  std::atomic<int64_t> by_route[kRoutes];    // the elements of results that each has computed
  std::atomic<int64_t> resummed;             // those of the tiled route that its guard replaced
  std::atomic<int64_t> refused;              // those that it left to another route
  std::atomic<int64_t> preferred = kRoutes;  // a route to take wherever it can be, at any cost
};

extern "C" CPLX_EXPORT Census cplx_convolution_census;
inline Census& census() { return cplx_convolution_census; }

}  // namespace cplx
