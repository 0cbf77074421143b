#include <gtest/gtest.h>

#include <opdiff/check.hpp>

TEST(Backend, ComputesExp) {
  const opdiff::CheckResult result = opdiff::BackendUnderTest("cpu").check({.filter = "exp/*"});
  EXPECT_TRUE(result.ok()) << result;
}
