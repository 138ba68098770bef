// What the benchmarks share.

#pragma once

#include <functional>
#include <string>
#include <vector>

#include "sdk/testing/test_home.h"

namespace dsec {

class Timings {
 public:
  void Time(const std::function<void()>& work);
  // In milliseconds.
  double Median();

 private:
  std::vector<double> milliseconds_;
};

// The command's standard output. Throws if it failed.
std::string Require(const Outcome& outcome);
void RequirePassed(const Outcome& outcome, int count);

// The number that `script` prints first, run in the home's folder.
double Measure(const TestHome& home, const std::string& script);

// Makes the plain folder "root" of an image, for the baselines.
void UnpackImage(const TestHome& home, const std::string& image);

}  // namespace dsec
