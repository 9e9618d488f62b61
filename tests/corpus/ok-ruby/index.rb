# Builds an index of words, and ranks it.
index = Hash.new { |hash, word| hash[word] = [] }
200_000.times { |line| index["word#{line * 7919 % 30_000}"] << "line #{line} of a rather long report" }
puts "words #{index.sort_by { |_, lines| -lines.size }.size}"
