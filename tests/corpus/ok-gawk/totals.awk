# Totals by customer and day, in arrays of arrays.
{ totals["customer" $1 % 5000][$1 % 31] += $1 }
END { print "customers", length(totals) }
