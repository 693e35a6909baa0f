// Runs a case on each instruction set, compares its results, and keeps the score.
#pragma once

#include <functional>
#include <string>

#include "stack.h"

// Three, so that tasks share out unevenly.
extern const cplx::Threads kThreads;

// Calls `body` with each instruction set in use. Failures within it are reported under this name.
void on_each_set(const std::string& family, const std::string& name,
                 const std::function<void()>& body);

// The largest errors that pass, in units of the type's epsilon. `norm` is for |got - want| / |want|
// over the whole result. `element` is for each element's error, over its own size plus the result's
// root mean square.
struct Limits {
  double norm = 8, element = 32;
};
constexpr Limits kExactly{0, 0};

void compare(const char* what, const Values& got, const Values& want, bool doubles, Limits limits);

template <typename Real>
void check(const char* what, const Stack<Real>& got, const Values& want, Limits limits = {}) {
  compare(what, got.values(), want, sizeof(Real) == 8, limits);
}

// Prints the worst errors of each family, and returns whether all checks passed.
bool summarize();

// Each has a file of its own.
void check_products();
void check_modewise();
void check_activations();
void check_derivatives();
void check_convolutions();
void check_norms();
void check_pooling();
