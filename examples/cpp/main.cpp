// Registers one kernel, and calls two ops through their generated wrappers:
//
//   opwright generate SPEC... --out build/ops --templates templates --keep-going
//   g++ -std=c++17 -I . -I build/ops/generated main.cpp -o build/main
#include <cstdio>

#include "ops.h"

int main() {
  ops::kernels::scale.set([](const rt::Tensor& x, const rt::Scalar& scale,
                             const rt::Scalar& bias, const bool& bias_after_scale) {
    rt::Tensor out = x;
    for (double& value : out.values) {
      value = bias_after_scale ? value * scale + bias : (value + bias) * scale;
    }
    return out;
  });
  const rt::Tensor x{{1, 2}};
  std::printf("%zu kernels\n", rt::Registration::all().size());
  std::printf("scale: %g\n", ops::scale(x, 3).values[1]);
  try {
    ops::tanh(x);
  } catch (const std::runtime_error& error) {
    std::printf("%s\n", error.what());
  }
}
