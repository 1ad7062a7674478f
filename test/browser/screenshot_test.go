//go:build screenshot

package browser

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
)

var (
	screenshot = flag.String("screenshot", "", "the WebP file for the README")
	everyPage  = flag.String("every-page", "", "a directory for every page, wide and narrow, light and dark")
	traffic    = flag.Duration("traffic", 5*time.Minute, "how long orders flow first, to fill the charts")
)

// Kafka is kfake here, so that the topics can have plain names.
func TestDrawScreenshots(t *testing.T) {
	broker := must(kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(4, "orders", "invoices")))
	t.Cleanup(broker.Close)
	s := startShop(t, broker.ListenAddrs(), "billing", "orders", "invoices")
	reading, repairing := s.haveABadDay("receipts")
	b := s.signIn(onCall)
	s.trade(*traffic)

	if *screenshot != "" {
		b.open("/")
		run(b, chromedp.EmulateViewport(wide.width, eval[int64](b, `Math.ceil(picture.getBoundingClientRect().bottom) + 19`), chromedp.EmulateScale(1.5)))
		image := call(b, page.CaptureScreenshot, page.CaptureScreenshotParams{Format: page.CaptureScreenshotFormatWebp, Quality: new(int64(85))})
		require.NoError(t, os.WriteFile(*screenshot, image.Data, 0o644))
	}
	if *everyPage == "" {
		return
	}
	for _, stop := range append(reading, repairing...) {
		b.show(wide, light)
		b.visit(stop)
		for size, screen := range map[string]screen{"wide": wide, "phone": phone} {
			for _, scheme := range []string{light, dark} {
				b.show(screen, scheme)
				name := fmt.Sprintf("%s.%s.%s.png", stop.name, size, scheme)
				require.NoError(t, os.WriteFile(filepath.Join(*everyPage, name), run(b, chromedp.FullScreenshot(100)), 0o644))
			}
		}
	}
}

// trade sends orders at a rate that rises and falls.
func (s *shop) trade(length time.Duration) {
	random, n := rand.New(rand.NewPCG(1, 2)), 20000
	next := func() order {
		n++
		return order{ID: fmt.Sprint("o-", n), Total: 1 + random.Int64N(9000), Card: []string{"visa", "", ""}[random.IntN(3)], Remind: random.IntN(20) == 0}
	}
	seconds := time.NewTicker(time.Second)
	defer seconds.Stop()
	for second := range int(length.Seconds()) {
		<-seconds.C
		var orders []order
		for range 20 + int(10*math.Sin(float64(second)/23)) + second/20 + random.IntN(12) {
			orders = append(orders, next())
		}
		s.send(orders...)
		for range 4 + int(3*math.Cos(float64(second)/37)) + random.IntN(4) {
			s.request(fmt.Sprint("req-", n), next())
		}
	}
}
