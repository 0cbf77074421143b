# Honest kernels beside planted faults, and whole graphs. docs/bounds.md gives the score.

opdiff_test_program(opdiff_corpus_tests opdiff_load)
target_compile_options(opdiff_corpus_tests PRIVATE -O2)
# The judge was tuned on seeds below 100.
add_test(NAME corpus COMMAND opdiff_corpus_tests "[sample]" --rng-seed 101)
add_test(NAME corpus_methods COMMAND opdiff_corpus_tests "~[sample]" --rng-seed 101)
add_test(NAME corpus_whole COMMAND opdiff_corpus_tests "[whole]" --rng-seed 101)
set_tests_properties(corpus_whole PROPERTIES LABELS slow TIMEOUT 3600)
