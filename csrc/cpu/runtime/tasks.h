// Cuts a result into blocks, and hands them to threads.
#pragma once

#include <algorithm>
#include <atomic>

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

// Calls task(0) ... task(count - 1). Threads take the next one as they come free.
template <typename Task>
void for_each_task(int64_t count, Threads threads, const Task& task) {
  struct Queue {
    const Task& task;
    const int64_t count;
    std::atomic<int64_t> next = 0;
  } queue{task, count};
  const auto drain = [](int64_t, int64_t, void* context) {
    auto& queue = *static_cast<Queue*>(context);
    for (int64_t i; (i = queue.next.fetch_add(1, std::memory_order_relaxed)) < queue.count;) {
      queue.task(i);
    }
  };
  const int workers = at_most(threads.count, count);
  workers > 1 ? threads.run(workers, drain, &queue) : drain(0, 1, &queue);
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

  // Cuts the longer side further, until the tasks share out evenly or are many.
  void share_among(int threads) {
    while (count() % threads != 0 && count() < 8 * threads && (rows.room() || cols.room())) {
      ++(rows.room() > cols.room() ? rows : cols).pieces;
    }
  }
};

}  // namespace cplx
