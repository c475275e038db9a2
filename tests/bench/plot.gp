# gnuplot -c plot.gp DATA SVG TITLE Y_LABEL. DATA comes from plot_data in report.jq.
set terminal svg size 800,500 font "sans,13" background "white" noenhanced
set output ARG2
set title ARG3
set xlabel "Message size"
set ylabel ARG4
stats ARG1 using 1 nooutput
set logscale x 2
set logscale y 10
set xrange [STATS_min / 1.5:STATS_max * 1.5]
set xtics ()
do for [i = 0:15] {
	set xtics add (sprintf("%d %s", 4**(i % 5), word("B KiB MiB GiB", i / 5 + 1)) 4.0**i)
}
set grid
set key outside right top reverse Left
plot for [i = 0:STATS_blocks - 1] ARG1 index i using 1:2 \
	with linespoints linewidth 2 linetype (i < 4 ? i + 1 : i + 2) title columnheader(1)
