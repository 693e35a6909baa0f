#include "checks.h"

#include <cfloat>
#include <cstdio>
#include <map>
#include <thread>

namespace {

struct Score {
  int checks = 0, failures = 0;
  double norm = 0, element = 0;
};

std::map<std::string, Score> scores;
std::string current_family, current_case;

void run_on_threads(int count, void (*work)(int64_t, int64_t, void*), void* context) {
  std::vector<std::jthread> others;
  for (int i = 1; i < count; ++i) others.emplace_back(work, i, i + 1, context);
  work(0, 1, context);
}

// No error is none even beside a size of 0, and a NaN is the worst of all.
double relative(long double error, long double size) {
  return error == 0 ? 0 : std::isnan(error / size) ? INFINITY : error / size;
}

}  // namespace

const cplx::Threads kThreads{3, run_on_threads};

void on_each_set(const std::string& family, const std::string& name,
                 const std::function<void()>& body) {
  current_family = family, current_case = name;
  for (int rank = 0; const char* set = cplx::supported_instruction_set(rank); ++rank) {
    cplx::use_instruction_set(set);
    body();
  }
}

void compare(const char* what, const Values& got, const Values& want, bool doubles, Limits limits) {
  const auto squared = [](Exact z) { return z.real() * z.real() + z.imag() * z.imag(); };
  const auto larger_part = [](Exact z) { return std::max(std::abs(z.real()), std::abs(z.imag())); };
  long double errors = 0, sizes = 0;
  for (size_t i = 0; i < want.size(); ++i) {
    errors += squared(got.at(i) - want[i]), sizes += squared(want[i]);
  }
  const long double typical = std::sqrt(sizes / want.size());
  const double epsilon = doubles ? DBL_EPSILON : FLT_EPSILON;
  const double norm = std::sqrt(relative(errors, sizes)) / epsilon;
  double element = 0;
  size_t worst = 0;
  for (size_t i = 0; i < want.size(); ++i) {
    const double error = relative(larger_part(got[i] - want[i]), larger_part(want[i]) + typical);
    if (error / epsilon > element) element = error / epsilon, worst = i;
  }

  char row[64];
  std::snprintf(row, sizeof(row), "%-12s %-8s %-7s", current_family.c_str(),
                cplx::instruction_set(), doubles ? "double" : "float");
  Score& score = scores[row];
  ++score.checks;
  score.norm = std::max(score.norm, norm), score.element = std::max(score.element, element);
  if (got.size() == want.size() && norm <= limits.norm && element <= limits.element) return;
  ++score.failures;
  std::printf("FAILED %s %s, %s: norm %.3g (limit %g), element %zu %.3g (limit %g)\n", row,
              current_case.c_str(), what, norm, limits.norm, worst, element, limits.element);
}

bool summarize() {
  int checks = 0, failures = 0;
  std::printf("%-29s %6s %6s %8s %8s\n", "Worst errors, in epsilons", "checks", "failed", "norm",
              "element");
  for (const auto& [row, score] : scores) {
    std::printf("%s %6d %6d %8.3g %8.3g\n", row.c_str(), score.checks, score.failures, score.norm,
                score.element);
    checks += score.checks, failures += score.failures;
  }
  std::printf("%d checks, %d failed\n", checks, failures);
  return failures == 0;
}
