// Cuts a result into blocks, and hands them to threads.
#pragma once

#include <algorithm>
#include <atomic>
#include <vector>
#ifdef CPLX_FIND_RACES
#include <thread>
#endif

#include "machine.h"

namespace cplx {

// Work is counted in complex multiply-adds of a large product. Each thread must get this much, some
// 10 microseconds, or waking it costs more than it gives.
constexpr double kWorkPerThread = 4e5;
// Reading or writing an element of memory is worth this many.
constexpr int kWorkPerAccess = 10;

inline Threads threads_for(double work, Threads threads) {
  threads.count = std::clamp<double>(work / kWorkPerThread, 1, threads.count);
  return threads;
}

// Calls task(0) ... task(count - 1). Each thread starts on a share of its own, as in torch's ops,
// so that it finds in its caches what it wrote in the last one. Then it helps with the others'.
template <typename Task>
void for_each_task(int64_t count, Threads threads, const Task& task) {
  const int workers = at_most(threads.count, count);
  if (workers <= 1) {
    for (int64_t i = 0; i < count; ++i) task(i);
    return;
  }
  if (threads.mark) {
    for (int64_t i = 0; i < count; ++i) threads.mark(i, workers), task(i);
    return threads.mark(-1, workers);
  }
#ifdef CPLX_FIND_RACES
  // ThreadSanitizer cannot see OpenMP's barriers, nor a race of two tasks that one thread took.
  std::vector<std::jthread> own;
  for (int worker = 0; worker < workers; ++worker) {
    own.emplace_back([&, worker] {
      for (int64_t i = worker; i < count; i += workers) task(i);
    });
  }
  return;
#endif
  struct alignas(64) Share {
    std::atomic<int64_t> next;
    int64_t end;
  };
  struct Queue {
    const Task& task;
    std::vector<Share> shares;
  } queue{task, std::vector<Share>(workers)};
  for (int i = 0; i < workers; ++i) {
    queue.shares[i].next.store(count * i / workers, std::memory_order_relaxed);
    queue.shares[i].end = count * (i + 1) / workers;
  }
  const auto drain = [](int64_t worker, int64_t, void* context) {
    auto& [task, shares] = *static_cast<Queue*>(context);
    for (size_t turn = 0; turn < shares.size(); ++turn) {
      auto& [next, end] = shares[(worker + turn) % shares.size()];
      for (int64_t i; next.load(std::memory_order_relaxed) < end &&
                      (i = next.fetch_add(1, std::memory_order_relaxed)) < end;) {
        task(i);
      }
    }
  };
  threads.run(workers, drain, &queue);
}

// One axis of the result, cut into pieces that differ by at most one step.
struct Axis {
  int64_t size, step, pieces;

  Axis(int64_t size, int64_t step, int64_t limit)
      : size(size), step(step), pieces(ceil_div(steps(), limit / step)) {}
  int64_t steps() const { return ceil_div(size, step); }
  int64_t start(int64_t piece) const { return at_most(size, steps() * piece / pieces * step); }
  int64_t length(int64_t piece) const { return start(piece + 1) - start(piece); }
  // The size of a piece, or 0 if they cannot get smaller.
  int64_t room() const { return pieces < steps() ? size / pieces : 0; }
  int64_t longest() const { return at_most(size, ceil_div(steps(), pieces) * step); }
};

struct Grid {
  int64_t groups;
  Axis rows, cols;

  int64_t count() const { return groups * rows.pieces * cols.pieces; }

  Block operator[](int64_t i) const {
    const int64_t col = i % cols.pieces, row = i / cols.pieces % rows.pieces;
    return {i / cols.pieces / rows.pieces, rows.start(row), cols.start(col), rows.length(row),
            cols.length(col)};
  }

  // Cuts further, in the way that lets the busiest thread finish first. Each block reads its rows'
  // and its columns' operands anew, so the fewest blocks that share out evenly are best.
  void share_among(int threads) {
    if (threads == 1 || count() >= 8 * threads) return;
    const auto time_of = [&](const Grid& g) {
      const int64_t height = g.rows.longest(), width = g.cols.longest();
      return ceil_div(g.count(), threads) * (height * width + kWorkPerAccess * (height + width));
    };
    const Grid uncut = *this;
    int64_t best = time_of(uncut);
    const int64_t least_rounds = ceil_div(count(), threads);
    for (int64_t rounds = least_rounds; rounds < least_rounds + 3; ++rounds) {
      const int64_t blocks = rounds * threads / groups;
      for (Grid g = uncut; g.cols.pieces <= at_most(g.cols.steps(), blocks / uncut.rows.pieces);
           ++g.cols.pieces) {
        g.rows.pieces = at_most(g.rows.steps(), blocks / g.cols.pieces);
        if (const int64_t time = time_of(g); time < best) best = time, *this = g;
      }
    }
  }
};

}  // namespace cplx
