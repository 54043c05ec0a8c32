// The least of a C++ runtime that the generated header needs.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <stdexcept>
#include <string>
#include <tuple>
#include <vector>

namespace rt {

struct Tensor {
  std::vector<double> values;
};
using Scalar = double;
using Place = std::string;
enum class DataType {
  undefined, bool_, uint8, int8, uint16, int16, uint32, int32, uint64, int64,
  float16, bfloat16, float32, float64, complex64, complex128,
};
inline constexpr double inf = std::numeric_limits<double>::infinity();
inline constexpr double nan = std::numeric_limits<double>::quiet_NaN();

class Registration {
 public:
  explicit Registration(const char* name) : name_(name) { all().push_back(name); }

  static std::vector<const char*>& all() {
    static std::vector<const char*> names;
    return names;
  }

 protected:
  [[noreturn]] void refuse() const {
    throw std::runtime_error(std::string("no kernel ") + name_);
  }

 private:
  const char* name_;
};

template <typename Function>
class Kernel : public Registration {
 public:
  using Registration::Registration;

  void set(Function* function) { function_ = function; }

  Function* get() const {
    if (!function_) refuse();
    return function_;
  }

 private:
  Function* function_ = nullptr;
};

}  // namespace rt
