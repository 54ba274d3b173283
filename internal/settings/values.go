package settings

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	str2duration "github.com/xhit/go-str2duration/v2"
)

// Name lets a name be spelt as a flag, as a variable's end, or in words.
func Name(name string) string {
	return strings.NewReplacer("_", "-", " ", "-").Replace(strings.ToLower(strings.TrimLeft(strings.TrimSpace(name), "-")))
}

// ParseSwitch reads true or false, in their usual spellings.
func ParseSwitch(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, fmt.Errorf("it is true or false, not %.40q", text)
}

// ParseSize reads a positive number of bytes.
func ParseSize(text string) (int64, error) {
	size, err := humanize.ParseBytes(text)
	// A comma is a decimal mark to some, and would be read as a thousands mark.
	if err != nil || size == 0 || size > math.MaxInt64 || strings.Contains(text, ",") {
		return 0, fmt.Errorf("%.40q is not a size: a right one is 500MB or 1.5GiB", text)
	}
	return int64(size), nil
}

// ParseTime reads a length of time from zero up, with its unit.
func ParseTime(text string) (time.Duration, error) {
	length, err := str2duration.ParseDuration(strings.ToLower(strings.Join(strings.Fields(text), "")))
	if err != nil || length < 0 {
		return 0, fmt.Errorf("%.40q is not a time: a right one is 40ms, 90s or 2m30s", text)
	}
	return length, nil
}

// ParsePercent reads 0% to 100% as 0 to 1. Without the sign, 1 could mean either.
func ParsePercent(text string) (float64, error) {
	number, marked := strings.CutSuffix(strings.TrimSpace(text), "%")
	percent, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if err != nil || !(percent >= 0 && percent <= 100) || !marked && percent != 0 {
		return 0, fmt.Errorf("%.40q is not a percentage up to 100: a right one is 5%% or 99.5%%", text)
	}
	return percent / 100, nil
}
